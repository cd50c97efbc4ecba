"""Random words one at a time, for shuffling."""

from collections.abc import Iterator

from tfmini_worker.numerics.philox import Counter

_BLOCKS = 64


def random_words(seed: int, seed2: int) -> Iterator[int]:
    counter = Counter(seed, seed2)
    while True:
        yield from counter.reserve(_BLOCKS).words(4 * _BLOCKS).tolist()

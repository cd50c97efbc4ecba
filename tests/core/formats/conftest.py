import random
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import oracle


@pytest.fixture(scope="session")
def tensorflow():
    return oracle.tensorflow()


@pytest.fixture
def samples():
    """The folder of files that TensorFlow wrote."""
    return Path(__file__).parents[2] / "fixtures" / "formats"


@pytest.fixture
def memory_limit():
    """Fails if the block ever holds more than a number of bytes."""

    @contextmanager
    def limited(size):
        tracemalloc.start()
        try:
            yield
            assert tracemalloc.get_traced_memory()[1] < size
        finally:
            tracemalloc.stop()

    return limited


@pytest.fixture
def mutants():
    """Yields seeded damaged copies of some bytes."""

    def mutate(original, count):
        rng = random.Random(0)
        for _ in range(count):
            data = bytearray(original)
            at = rng.randrange(len(data))
            match rng.randrange(5):
                case 0:
                    del data[at:]
                case 1:
                    del data[at : at + rng.randint(1, 8)]
                case 2:
                    data[at : at + 9] = b"\xff" * 8 + b"\x3f"
                case 3:
                    data[at:at] = rng.randbytes(rng.randint(1, 8))
                case 4:
                    data[at] ^= 1 << rng.randrange(8)
            yield bytes(data)

    return mutate

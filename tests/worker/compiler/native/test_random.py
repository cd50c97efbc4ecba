import numpy as np
import pytest

from tests.support.sized import either_way, run_sized
from tfmini_worker.compiler.native.random import emit_random_words
from tfmini_worker.numerics.philox import Stream


@either_way
@pytest.mark.parametrize("count", [0, 3, 256, 10_001])
def test_the_words_are_those_of_the_stream(cpu, count, is_known):
    stream = Stream(0x123456789ABCDEF, 7, (1 << 64) - 20)  # its low half soon wraps
    state = np.array([stream.key, stream.high, stream.low], np.uint64).view(np.int64)

    def emit(f, _, count, state, result):
        emit_random_words(f, count, state, result, lambda words, at: ~words)

    _, state_after, words = run_sized(emit, is_known, [count], state, np.ones(count, np.uint32))
    np.testing.assert_array_equal(~words, stream.words(count))
    np.testing.assert_array_equal(state_after, state)

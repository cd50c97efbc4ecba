import numpy as np
import pytest

from tests.support import native
from tests.support.sized import either_way, run_sized
from tfmini_worker.compiler.native.rows import emit_update_rows


def momentum(values, lanes, count):
    weights, velocity, gradient, rate = values
    velocity = 2 * velocity + gradient
    return weights - rate * velocity, velocity


@either_way
@pytest.mark.parametrize("is_distinct", [False, True])
@pytest.mark.parametrize("sizes", [(0, 5, 3), (4, 5, 0), (9, 10, 1), (900, 2000, 37)])
def test_rows_are_updated_in_order(sizes, is_distinct, is_known):
    size, rows, width = sizes
    indices = np.random.default_rng(0).choice(rows, size, replace=not is_distinct)
    weights, velocity = (native.whole_numbers((rows, width), seed=seed) for seed in (0, 1))
    gradient, rate = native.whole_numbers((size, width)), np.array([0.5], np.float32)

    def emit(f, _, size, rows, width, indices, weights, velocity, gradient, rate):
        operands = indices, [weights, velocity], [gradient], [rate]
        emit_update_rows(f, size, rows, width, is_distinct, *operands, momentum)

    after = run_sized(emit, is_known, sizes, indices, weights, velocity, gradient, rate)
    for i, row in zip(indices, gradient):
        weights[i], velocity[i] = momentum([weights[i], velocity[i], row, rate], 1, 1)
    np.testing.assert_array_equal(after[2:4], [weights, velocity])

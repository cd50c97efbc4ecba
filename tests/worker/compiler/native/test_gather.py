import numpy as np
import pytest

from tests.support.sized import either_way, run_sized
from tfmini_worker.compiler.native.gather import emit_gather


def gathered(params, indices, is_known=False):
    batch, outer, _, width = params.shape
    result = np.ones((batch, outer, indices.shape[1], width), params.dtype)
    sizes = (*params.shape, indices.shape[1])
    failed, *_, result = run_sized(
        lambda f, _, *rest: emit_gather(f, *rest), is_known, sizes, params, indices, result
    )
    return failed, result


@either_way
@pytest.mark.parametrize(
    ("shape", "picks", "dtype", "index_type"),
    [
        ((1, 1, 3000, 33), 2000, np.float32, np.int64),
        ((3, 2, 100, 1), 5000, bool, np.int8),
        ((2, 5, 200, 3), 7, np.int16, np.uint8),
        *((shape, 4, np.float64, np.int32) for shape in [(0, 2, 3, 4), (2, 0, 3, 4), (2, 2, 3, 0)]),
        ((2, 2, 0, 3), 0, np.float64, np.int32),
    ],
)
def test_rows_are_picked(shape, picks, dtype, index_type, is_known):
    rng = np.random.default_rng(0)
    params = rng.integers(0, 5, shape).astype(dtype)
    indices = rng.integers(0, shape[2], (shape[0], picks)).astype(index_type)
    failed, result = gathered(params, indices, is_known)
    assert not failed
    np.testing.assert_array_equal(result, np.take_along_axis(params, indices[:, None, :, None], 2))


@pytest.mark.parametrize("shape", [(1, 1, 300, 2), (1, 0, 300, 2), (1, 1, 300, 0)])
@pytest.mark.parametrize(
    "index", [np.int8(-1), np.int32(300), np.int64(-(1 << 63)), np.uint64(1 << 63)], ids=repr
)
def test_every_index_is_checked(shape, index):
    for position in (0, 100_000, -1):
        indices = np.zeros((1, 200_003), index.dtype)
        indices[0, position] = index
        assert gathered(np.zeros(shape, np.float32), indices)[0]


def test_nothing_can_be_picked_from_no_rows():
    assert gathered(np.zeros((1, 1, 0, 2), np.float32), np.zeros((1, 1), np.int32))[0]

import numpy as np
import pytest

from tests.support.sized import either_way, run_sized
from tfmini_core import dtypes
from tfmini_worker.compiler.native.ranking import emit_top_k
from tfmini_worker.kernels.array_searching import top_k

# rows, size, k
FEW = [(0, 9, 3), (2, 0, 0), (2, 9, 0), (50, 9, 1), (3, 64, 64), (3, 5001, 40)]
MANY = [(0, 99, 70), (5, 65, 65), (5, 700, 100), (3, 5001, 300), (3, 5001, 5001)]


def assert_ranks_as_numpy(x, k, is_known=False):
    def emit(f, workspace, *arguments):
        emit_top_k(f, *arguments, workspace)

    outputs = np.ones((len(x), k), x.dtype), np.full((len(x), k), -1, np.int32)
    *_, values, places = run_sized(emit, is_known, (*x.shape, k), x, *outputs)
    expected_values, expected_places = top_k(x, np.array(k), index_type=dtypes.int32)
    np.testing.assert_array_equal(places, expected_places)
    assert values.tobytes() == expected_values.tobytes()


@either_way
def test_floats_with_ties_and_nan(cpu, is_known):
    rng = np.random.default_rng(0)
    for rows, size, k in FEW + MANY:
        x = rng.normal(size=(rows, size)).astype(np.float32)
        odd = rng.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-42, 2.5], x.shape)
        x = np.where(rng.random(x.shape) < np.linspace(0, 1, rows)[:, None], odd, x)
        assert_ranks_as_numpy(x.astype(np.float32), k, is_known)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_integers_to_both_ends_of_their_range(dtype):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max, (3, 300), dtype, endpoint=True)
    x[0, ::7], x[1, 20:] = limits.max, limits.min
    for k in (40, 100, 300):
        assert_ranks_as_numpy(x, k)


@pytest.mark.parametrize("k", [40, 100, 3000])
def test_doubles_that_are_in_order_or_all_alike(k):
    rising = np.linspace(-1, 1, 3000)
    assert_ranks_as_numpy(np.stack([rising, -rising, 0 * rising, np.nan * rising]), k)

import numpy as np
import pytest

from tests.support.native import at_run_time, run
from tfmini_worker.compiler.native.transpose import emit_transpose


@pytest.mark.parametrize(
    ("shape", "permutation", "dtype"),
    [
        ((203, 171), (1, 0), "float32"),
        ((256, 35), (1, 0), "float32"),
        ((37, 5), (1, 0), "float64"),
        ((3, 33, 7, 3), (0, 3, 1, 2), "int32"),
        ((5, 3, 4, 9), (0, 2, 1, 3), "int64"),
        ((9, 2, 1, 11), (3, 2, 1, 0), "int16"),
        ((13, 19), (1, 0), "int8"),
        ((13, 19), (1, 0), "bool"),
        ((1, 7), (1, 0), "float32"),
        ((), (), "float32"),
        ((0, 3), (1, 0), "float32"),
        ((2, 3, 0), (1, 0, 2), "float32"),
    ],
)
@pytest.mark.parametrize("run_time_axes", [(), (0,), (1,), (0, 1, 2, 3)], ids=str)
def test_transpose(cpu, shape, permutation, dtype, run_time_axes):
    source = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 127, shape)
    source = np.asarray(source, dtype)
    expected = source.transpose(permutation)

    def emit(f, *pointers):
        sizes = [at_run_time(f, n) if axis in run_time_axes else n for axis, n in enumerate(shape)]
        emit_transpose(f, sizes, permutation, *pointers)

    _, result = run(emit, source, np.zeros(expected.shape, dtype))
    np.testing.assert_array_equal(result, expected, strict=True)

import numpy as np
import pytest

from tests.support.native import run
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
    ],
)
def test_transpose(cpu, shape, permutation, dtype):
    source = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 127, shape)
    source = np.asarray(source, dtype)
    expected = source.transpose(permutation)
    _, result = run(
        lambda f, *pointers: emit_transpose(f, shape, permutation, *pointers),
        source,
        np.zeros(expected.shape, dtype),
    )
    np.testing.assert_array_equal(result, expected, strict=True)

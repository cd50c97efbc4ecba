"""Matrix products, through NumPy's BLAS."""

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_worker.registry import kernel


def _product(a: Array, b: Array) -> Array:
    if a.dtype != np.float16:
        return np.matmul(a, b)  # type: ignore[no-any-return]
    wide: Array = np.matmul(a.astype(np.float32), b.astype(np.float32))  # BLAS has no halves
    return wide.astype(np.float16)


def adjoint(x: Array) -> Array:
    """The conjugate transpose of each matrix."""
    return (x.conj() if x.dtype.kind == "c" else x).swapaxes(-1, -2)


@kernel("MatMul")
def matmul(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool) -> Array:
    return _product(a.T if transpose_a else a, b.T if transpose_b else b)


@kernel("BatchMatMul", "BatchMatMulV2")
def batch_matmul(x: Array, y: Array, *, adj_x: bool, adj_y: bool) -> Array:
    return _product(adjoint(x) if adj_x else x, adjoint(y) if adj_y else y)

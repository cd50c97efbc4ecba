"""Matrix products, through NumPy's BLAS."""

from tfmini_core.dtypes import Array
from tfmini_worker.numerics import blas
from tfmini_worker.registry import kernel
from tfmini_worker.state.environment import Environment


def adjoint(x: Array) -> Array:
    """The conjugate transpose of each matrix."""
    return (x.conj() if x.dtype.kind == "c" else x).swapaxes(-1, -2)


@kernel("MatMul")
def matmul(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool, env: Environment) -> Array:
    a, b = a.T if transpose_a else a, b.T if transpose_b else b
    return blas.product(a, b, env.options.intra_op_threads)


@kernel("BatchMatMul", "BatchMatMulV2")
def batch_matmul(x: Array, y: Array, *, adj_x: bool, adj_y: bool, env: Environment) -> Array:
    x, y = adjoint(x) if adj_x else x, adjoint(y) if adj_y else y
    return blas.product(x, y, env.options.intra_op_threads)

"""Matrix products, through NumPy's BLAS."""

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_worker import blas
from tfmini_worker.environment import Environment
from tfmini_worker.registry import kernel


def _product(a: Array, b: Array, env: Environment) -> Array:
    threads = env.options.intra_op_threads
    if a.dtype != np.float16:
        return blas.product(a, b, threads)
    wide = blas.product(a.astype(np.float32), b.astype(np.float32), threads)  # BLAS has no halves
    return wide.astype(np.float16)


def adjoint(x: Array) -> Array:
    """The conjugate transpose of each matrix."""
    return (x.conj() if x.dtype.kind == "c" else x).swapaxes(-1, -2)


@kernel("MatMul")
def matmul(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool, env: Environment) -> Array:
    return _product(a.T if transpose_a else a, b.T if transpose_b else b, env)


@kernel("BatchMatMul", "BatchMatMulV2")
def batch_matmul(x: Array, y: Array, *, adj_x: bool, adj_y: bool, env: Environment) -> Array:
    return _product(adjoint(x) if adj_x else x, adjoint(y) if adj_y else y, env)

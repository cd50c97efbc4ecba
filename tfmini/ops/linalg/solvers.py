"""Inverses, determinants and linear systems."""

from typing import NamedTuple

from tfmini.framework.build import (
    TensorLike,
    build_op,
    build_operation,
    convert_to_tensor,
    op_scope,
)
from tfmini.framework.gradient_rules import gradient
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.dense import math
from tfmini.ops.dense.broadcasting import unbroadcast
from tfmini.ops.linalg import matrices
from tfmini.ops.linalg.matrices import matrix_band_part, matrix_diag_part, matrix_set_diag
from tfmini_core import dtypes

__all__ = [
    "cholesky", "cholesky_solve", "matrix_determinant", "matrix_inverse", "matrix_solve",
    "matrix_solve_ls", "matrix_triangular_solve",
]  # fmt: skip


class LogMatrixDeterminant(NamedTuple):
    sign: Tensor
    log_abs_determinant: Tensor


def matrix_inverse(input: TensorLike, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The inverse of each matrix, or of its adjoint."""
    return build_op("MatrixInverse", input, adjoint=adjoint, name=name)


@gradient("MatrixInverse")
def _inverse_grad(op: Operation, g: Tensor) -> Tensor:
    inverse = op.outputs[0]
    da = -math.matmul(inverse, math.matmul(g, inverse, adjoint_b=True), adjoint_a=True)
    return matrices.adjoint(da) if op.attrs["adjoint"] else da


def matrix_determinant(input: TensorLike, name: str | None = None) -> Tensor:
    """The determinant of each matrix."""
    return build_op("MatrixDeterminant", input, name=name)


@gradient("MatrixDeterminant")
def _determinant_grad(op: Operation, g: Tensor) -> Tensor:
    return _slogdet_grad(op, None, g * math.conj(op.outputs[0]))


def slogdet(input: TensorLike, name: str | None = None) -> LogMatrixDeterminant:
    """Each determinant's sign and the logarithm of its absolute value."""
    return LogMatrixDeterminant(*build_operation("LogMatrixDeterminant", input, name=name).outputs)


@gradient("LogMatrixDeterminant")
def _slogdet_grad(op: Operation, g_sign: Tensor | None, g: Tensor) -> Tensor:
    return g[..., None, None] * matrix_inverse(op.inputs[0], adjoint=True)


def logdet(matrix: TensorLike, name: str | None = None) -> Tensor:
    """The logarithm of the determinant of each positive definite matrix."""
    with op_scope(name, "logdet", [matrix]):
        return 2 * math.reduce_sum(math.log(math.real(matrix_diag_part(cholesky(matrix)))), -1)


def cholesky(input: TensorLike, name: str | None = None) -> Tensor:
    """The lower triangle L with `L @ adjoint(L) == input`. Only the lower triangle is read."""
    return build_op("Cholesky", input, name=name)


@gradient("Cholesky")
def _cholesky_grad(op: Operation, g: Tensor) -> Tensor:
    # Murray, "Differentiation of the Cholesky decomposition" (2016).
    factor = op.outputs[0]
    inner = matrix_band_part(math.matmul(factor, g, adjoint_a=True), -1, 0)
    inner = matrix_set_diag(inner, matrix_diag_part(inner) / 2)
    left = matrix_triangular_solve(factor, inner, adjoint=True)
    both = matrix_triangular_solve(factor, matrices.adjoint(left), adjoint=True)
    return (both + matrices.adjoint(both)) / 2


def cholesky_solve(chol: TensorLike, rhs: TensorLike, name: str | None = None) -> Tensor:
    """Solves `A @ x == rhs`, given `cholesky(A)`."""
    with op_scope(name, "cholesky_solve", [chol, rhs]):
        return matrix_triangular_solve(chol, matrix_triangular_solve(chol, rhs), adjoint=True)


def matrix_solve(
    matrix: TensorLike, rhs: TensorLike, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """Solves `matrix @ x == rhs`, or the same with the matrix's adjoint."""
    return build_op("MatrixSolve", matrix, rhs, adjoint=adjoint, name=name)


def _system_grad(op: Operation, db: Tensor) -> Tensor:
    """The matrix's gradient, from that of the right-hand side."""
    pair = (op.outputs[0], db) if op.attrs["adjoint"] else (db, op.outputs[0])
    return -math.matmul(*pair, adjoint_b=True)


@gradient("MatrixSolve")
def _solve_grad(op: Operation, g: Tensor) -> tuple[Tensor, Tensor]:
    db = matrix_solve(op.inputs[0], g, not op.attrs["adjoint"])
    return _system_grad(op, db), db


def matrix_triangular_solve(
    matrix: TensorLike,
    rhs: TensorLike,
    lower: bool = True,
    adjoint: bool = False,
    name: str | None = None,
) -> Tensor:
    """`matrix_solve` for a matrix of which only one triangle is read. Batches broadcast."""
    return build_op("MatrixTriangularSolve", matrix, rhs, lower=lower, adjoint=adjoint, name=name)


@gradient("MatrixTriangularSolve")
def _triangular_solve_grad(op: Operation, g: Tensor) -> tuple[Tensor, Tensor]:
    (a, b), lower = op.inputs, op.attrs["lower"]
    db = matrix_triangular_solve(a, g, lower, not op.attrs["adjoint"])
    da = matrix_band_part(_system_grad(op, db), -1 if lower else 0, 0 if lower else -1)
    return unbroadcast(da, a, [a, da]), unbroadcast(db, b, [b, db])


def matrix_solve_ls(
    matrix: TensorLike,
    rhs: TensorLike,
    l2_regularizer: TensorLike = 0.0,
    fast: bool = True,
    name: str | None = None,
) -> Tensor:
    """The least-squares solution, or the shortest exact one.

    `fast` solves the normal equations. Without it the matrix may lack full rank, but there is no
    gradient and no regularizer.
    """
    if not fast and not (isinstance(l2_regularizer, int | float) and l2_regularizer == 0):
        raise ValueError("l2_regularizer needs fast=True")
    with op_scope(name, "matrix_solve_ls", [matrix, rhs]) as scope:
        ridge = math.to_double(convert_to_tensor(l2_regularizer, preferred_dtype=dtypes.float64))
        return build_op("MatrixSolveLs", matrix, rhs, ridge, fast=fast, name=scope)


@gradient("MatrixSolveLs")
def _least_squares_grad(op: Operation, g: Tensor) -> tuple[Tensor, Tensor, None]:
    if not op.attrs["fast"]:
        raise ValueError(f"'{op.name}' has no gradient; build it with fast=True")
    (a, b, ridge), x = op.inputs, op.outputs[0]
    rows, columns = matrices.static_size(a, "the gradient of matrix_solve_ls")
    tall = rows >= columns
    gram = math.matmul(a, a, adjoint_a=tall, adjoint_b=not tall)
    factor = cholesky(matrix_set_diag(gram, matrix_diag_part(gram) + math.cast(ridge, a.dtype)))
    if tall:
        z = cholesky_solve(factor, g)
        db, residual, left_over = a @ z, b - a @ x, z
    else:
        db = cholesky_solve(factor, a @ g)
        residual, left_over = cholesky_solve(factor, b), g - math.matmul(a, db, adjoint_a=True)
    da = math.matmul(residual, left_over, adjoint_b=True) - math.matmul(db, x, adjoint_b=True)
    return da, db, None

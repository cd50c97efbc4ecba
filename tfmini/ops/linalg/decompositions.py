"""QR, singular value and eigenvalue decompositions."""

from typing import Any, NamedTuple

import numpy as np

from tfmini.framework.build import (
    TensorLike,
    build_op,
    build_operation,
    convert_to_tensor,
    op_scope,
)
from tfmini.framework.gradient_rules import gradient
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.dense import array, math
from tfmini.ops.dense.products import matmul
from tfmini.ops.linalg.matrices import (
    adjoint,
    matrix_band_part,
    matrix_diag,
    matrix_diag_part,
    matrix_set_diag,
    static_size,
)
from tfmini.ops.linalg.solvers import matrix_triangular_solve

__all__ = ["qr", "self_adjoint_eig", "self_adjoint_eigvals", "svd"]

_BROADENING = 1e-20  # keeps 1 / gap finite where two values coincide


class Qr(NamedTuple):
    q: Tensor
    r: Tensor


def _safe_reciprocal(x: Tensor) -> Tensor:
    return x / (x * x + _BROADENING)


def _gaps(values: Tensor) -> Tensor:
    """`values[j] - values[i]` at `[i, j]`."""
    return array.expand_dims(values, -2) - array.expand_dims(values, -1)


def _refuse_complex(op: Operation) -> None:
    if op.inputs[0].dtype.is_complex:
        raise NotImplementedError(f"{op.type} '{op.name}' has a gradient only for real matrices")


def qr(input: TensorLike, full_matrices: bool = False, name: str | None = None) -> Qr:
    """An orthonormal `q` and an upper triangular `r` whose product is each matrix."""
    return Qr(*build_operation("Qr", input, full_matrices=full_matrices, name=name).outputs)


@gradient("Qr")
def _qr_grad(op: Operation, dq: Tensor, dr: Tensor) -> Tensor:
    # Liao et al., "Differentiable programming tensor networks" (2019).
    _refuse_complex(op)
    a, (q, r) = op.inputs[0], op.outputs
    rows, columns = static_size(a, "the gradient of qr")
    if rows > columns and op.attrs["full_matrices"]:
        raise NotImplementedError(f"'{op.name}' has no gradient; build it with full_matrices=False")
    if rows >= columns:
        return _tall_qr_grad(q, r, dq, dr)
    dq += matmul(a[..., rows:], dr[..., rows:], adjoint_b=True)
    square = _tall_qr_grad(q, r[..., :rows], dq, dr[..., :rows])
    return array.concat([square, q @ dr[..., rows:]], -1)


def _tall_qr_grad(q: Tensor, r: Tensor, dq: Tensor, dr: Tensor) -> Tensor:
    lower = matrix_band_part(matmul(r, dr, adjoint_b=True) - matmul(dq, q, adjoint_a=True), -1, 0)
    mirrored = matrix_set_diag(lower + adjoint(lower), matrix_diag_part(lower))
    return adjoint(matrix_triangular_solve(r, adjoint(dq + q @ mirrored), lower=False))


def svd(
    tensor: TensorLike,
    full_matrices: bool = False,
    compute_uv: bool = True,
    name: str | None = None,
) -> Any:
    """`(s, u, v)` with `u @ diag(s) @ adjoint(v)` equal to each matrix; or only `s`."""
    op = build_operation(
        "Svd", tensor, full_matrices=full_matrices, compute_uv=compute_uv, name=name
    )
    s, u, v = op.outputs
    return (math.real(s), u, v) if compute_uv else math.real(s)


@gradient("Svd")
def _svd_grad(op: Operation, ds: Tensor, du: Tensor, dv: Tensor) -> Tensor:
    # Townsend, "Differentiating the singular value decomposition" (2016).
    a, (s, u, v) = op.inputs[0], op.outputs
    if not op.attrs["compute_uv"]:
        _, u, v = svd(a)
        return matmul(u * array.expand_dims(ds, -2), v, adjoint_b=True)
    _refuse_complex(op)
    if op.attrs["full_matrices"] and len(set(static_size(a, "the gradient of svd"))) > 1:
        raise NotImplementedError(f"'{op.name}' has no gradient; build it with full_matrices=False")
    along_row, along_column = array.expand_dims(s, -2), array.expand_dims(s, -1)
    couplings = _safe_reciprocal(_gaps(s * s))
    u_du, v_dv = matmul(u, du, adjoint_a=True), matmul(v, dv, adjoint_a=True)
    turning = (u_du - adjoint(u_du)) * along_row + along_column * (v_dv - adjoint(v_dv))
    inverse = _safe_reciprocal(along_row)
    left = u @ (couplings * turning + matrix_diag(ds)) + (du - u @ u_du) * inverse
    return matmul(left, v, adjoint_b=True) + matmul(u * inverse, dv - v @ v_dv, adjoint_b=True)


def _rounding_noise(a: Tensor) -> Tensor:
    """The ratio to the largest singular value below which one is taken for zero."""
    longer_side = math.reduce_max(array.shape(a)[-2:])
    return math.cast(longer_side, a.dtype.real_dtype) * float(np.finfo(a.dtype.numpy).eps)


def pinv(a: TensorLike, rcond: TensorLike = None, name: str | None = None) -> Tensor:
    """The pseudo-inverse, without the singular values below `rcond` times the largest."""
    with op_scope(name, "pinv", [a, rcond]):
        a = convert_to_tensor(a, name="a")
        s, u, v = svd(a)
        ratio = 10 * _rounding_noise(a) if rcond is None else rcond
        kept = s > array.expand_dims(ratio * math.reduce_max(s, -1), -1)
        inverse = math.cast(math.reciprocal_no_nan(math.where_v2(kept, s, 0)), a.dtype)
        return matmul(v * array.expand_dims(inverse, -2), u, adjoint_b=True)


def matrix_rank(a: TensorLike, tol: TensorLike = None, name: str | None = None) -> Tensor:
    """How many singular values are above `tol`, which defaults to the rounding noise."""
    with op_scope(name, "matrix_rank", [a, tol]):
        a = convert_to_tensor(a, name="a")
        s = svd(a, compute_uv=False)
        if tol is None:
            tol = _rounding_noise(a) * math.reduce_max(s, -1, keepdims=True)
        return math.reduce_sum(math.to_int32(s > tol), -1)


def self_adjoint_eig(tensor: TensorLike, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The eigenvalues in rising order, and the eigenvectors as columns, from the lower triangle."""
    values, vectors = build_operation("SelfAdjointEigV2", tensor, name=name).outputs
    return values, vectors


def self_adjoint_eigvals(tensor: TensorLike, name: str | None = None) -> Tensor:
    """The eigenvalues of `self_adjoint_eig`."""
    return build_op("SelfAdjointEigV2", tensor, compute_v=False, name=name)


@gradient("SelfAdjointEigV2")
def _eig_grad(op: Operation, de: Tensor, dv: Tensor) -> Tensor:
    inner = matrix_diag(de)
    if op.attrs["compute_v"]:
        e, v = op.outputs
        inner += _safe_reciprocal(_gaps(e)) * matmul(v, dv, adjoint_a=True)
    else:
        _, v = self_adjoint_eig(op.inputs[0])
    full = matmul(v @ inner, v, adjoint_b=True)
    # Only the lower triangle was read, so it gets the gradient of the upper one too.
    lower = matrix_band_part(full + adjoint(full), -1, 0)
    return matrix_set_diag(lower, matrix_diag_part(lower) / 2)

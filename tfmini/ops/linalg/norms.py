"""Norms of vectors and matrices."""

import numbers
from typing import Any

import numpy as np

from tfmini.framework.build import TensorLike, convert_to_tensor, op_scope
from tfmini.framework.tensor import Tensor
from tfmini.ops.dense import array, math
from tfmini.ops.dense.casts import widened
from tfmini.ops.dense.factories import either
from tfmini.ops.linalg.decompositions import svd
from tfmini_core import shapes

__all__ = ["norm"]

_MATRIX_ORDERS = ("euclidean", "fro", 1, 2, np.inf)


def norm(
    tensor: TensorLike,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """The `ord`-norm of all the elements, of the vectors along an axis, or of a pair's matrices."""
    keep = bool(either(keepdims=keepdims, keep_dims=keep_dims))
    of_matrices = isinstance(axis, tuple | list)
    if of_matrices and (len(axis) != 2 or axis[0] == axis[1] or ord not in _MATRIX_ORDERS):
        raise ValueError(
            f"a matrix norm needs two different axes and an ord in {_MATRIX_ORDERS}, "
            f"but got axis={axis!r} and ord={ord!r}"
        )
    if (
        not of_matrices
        and ord != "euclidean"
        and not (isinstance(ord, numbers.Real) and float(ord) > 0)
    ):
        raise ValueError(f"a vector norm's ord must be 'euclidean' or positive, but is {ord!r}")
    with op_scope(name, "norm", [tensor]):
        x = convert_to_tensor(tensor, name="tensor")
        if of_matrices and ord in (1, 2, np.inf):
            result = _operator_norm(x, ord, list(axis))
            return math.cast(result if keep else array.squeeze(result, list(axis)), x.dtype)
        if ord in ("euclidean", "fro", 2):
            wide = widened(x)
            return math.cast(_root(math.reduce_sum(wide * math.conj(wide), axis, keep)), x.dtype)
        if ord == np.inf:
            return math.cast(math.reduce_max(math.abs(x), axis, keep), x.dtype)
        if ord == 1:
            return math.cast(math.reduce_sum(math.abs(x), axis, keep), x.dtype)
        powers = math.abs(widened(x)) ** ord
        return math.cast(math.reduce_sum(powers, axis, keep) ** (1 / ord), x.dtype)


def normalize(
    tensor: TensorLike, ord: Any = "euclidean", axis: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The tensor over its `norm`, and that norm with its axes kept."""
    with op_scope(name, "normalize", [tensor]):
        x = convert_to_tensor(tensor, name="tensor")
        size = norm(x, ord, axis, keepdims=True)
        return x / size, size


def _root(squares: Tensor) -> Tensor:
    """The square root, with a gradient of 0 at 0, so that a zero vector does not bring NaNs."""
    is_zero = math.equal(squares, 0)
    root = math.sqrt(math.where(is_zero, array.ones_like(squares), squares))
    return math.where(is_zero, array.zeros_like(root), root)


def _operator_norm(x: Tensor, order: float, axes: list[int]) -> Tensor:
    """The matrix norm that the vector norm `order` induces. Both axes are kept, with size 1."""
    if order != 2:
        summed, compared = axes if order == 1 else axes[::-1]
        return math.reduce_max(math.reduce_sum(math.abs(x), summed, True), compared, True)
    if x.static_shape is None:
        raise ValueError(f"the spectral norm needs the rank of '{x.name}'; give it with set_shape")
    rank = len(x.static_shape)
    axes = [shapes.normalize_axis(axis, rank) for axis in axes]
    moved = array.transpose(x, [axis for axis in range(rank) if axis not in axes] + axes)
    largest = math.reduce_max(svd(moved, compute_uv=False), -1)
    return array.expand_dims(array.expand_dims(largest, min(axes)), max(axes))

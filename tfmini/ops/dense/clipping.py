"""Clipping by norm. A sparse gradient stays sparse, and its norm is that of its listed rows."""

from collections.abc import Sequence
from typing import Any

from tfmini.framework.build import TensorLike, build_op, convert_to_tensor, op_scope
from tfmini.framework.indexed_slices import IndexedSlices
from tfmini.framework.scopes import colocate_with
from tfmini.framework.tensor import Tensor
from tfmini.ops.basic import identity
from tfmini.ops.dense import array, math
from tfmini.ops.dense.casts import narrowed, widened

__all__ = ["clip_by_average_norm", "clip_by_global_norm", "clip_by_norm", "global_norm"]


def _values(t: TensorLike) -> Tensor:
    return t.values if isinstance(t, IndexedSlices) else convert_to_tensor(t, name="t")


def _with_values(t: TensorLike, values: Tensor) -> Any:
    return (
        IndexedSlices(values, t.indices, t.dense_shape) if isinstance(t, IndexedSlices) else values
    )


def _listed(t_list: Sequence[TensorLike]) -> list[TensorLike]:
    if not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError(f"t_list must be a list of tensors, but is {t_list!r}")
    return list(t_list)


def clip_by_norm(
    t: TensorLike, clip_norm: TensorLike, axes: Any = None, name: str | None = None
) -> Any:
    """Scales `t` down so that its L2 norm, over `axes` or all of it, is at most `clip_norm`."""
    with op_scope(name, "clip_by_norm", [t, clip_norm]) as scope:
        given = _values(t)
        values = widened(given)
        squares = math.reduce_sum(values * values, axes, keepdims=True)
        # The root never sees 0, where its gradient is infinite.
        positive = squares > 0
        root = math.sqrt(math.where(positive, squares, array.ones_like(squares)))
        norm = math.where(positive, root, squares)
        limit = widened(convert_to_tensor(clip_norm, given.dtype.base_dtype))
        scaled = values * limit
        values.shape.assert_is_compatible_with(scaled.shape)
        clipped = narrowed(scaled / math.maximum(norm, limit), given)
        return _with_values(t, identity(clipped, scope))


def global_norm(t_list: Sequence[TensorLike], name: str | None = None) -> Tensor:
    """The L2 norm of all these tensors as one vector. A None is passed over."""
    with op_scope(name, "global_norm", _listed(t_list)):
        tensors, halves = [_values(t) for t in t_list if t is not None], []
        for values in tensors:
            with colocate_with(values):
                halves.append(build_op("L2Loss", widened(values)))
        norm = math.sqrt(math.reduce_sum(array.stack(halves)) * 2.0, name="global_norm")
        return narrowed(norm, tensors[0])


def clip_by_global_norm(
    t_list: Sequence[TensorLike],
    clip_norm: TensorLike,
    use_norm: TensorLike = None,
    name: str | None = None,
) -> tuple[list[Any], Tensor]:
    """The tensors, scaled alike to a global norm of at most `clip_norm`, and the norm they had.

    If that norm is infinite or NaN, all the results are NaN.
    """
    t_list = _listed(t_list)
    norm = global_norm(t_list, name) if use_norm is None else convert_to_tensor(use_norm)
    with op_scope(name, "clip_by_global_norm", [*t_list, clip_norm]):
        limit = convert_to_tensor(clip_norm, norm.dtype, "clip_norm")
        scale = limit * math.minimum(1.0 / norm, 1.0 / limit) + (norm - norm)

        def clipped(t: TensorLike) -> Any:
            values = _values(t)
            with colocate_with(values):
                return _with_values(t, values * math.cast(scale, values.dtype.base_dtype))

        return [None if t is None else clipped(t) for t in t_list], norm


def clip_by_average_norm(t: TensorLike, clip_norm: TensorLike, name: str | None = None) -> Any:
    """Scales `t` down so that its L2 norm over its number of elements is at most `clip_norm`."""
    with op_scope(name, "clip_by_average_norm", [t, clip_norm]) as scope:
        values = _values(t)
        if isinstance(t, IndexedSlices) and t.dense_shape is not None:
            count = math.reduce_prod(t.dense_shape)
        else:
            count = array.size(values)
        wide = widened(values)
        inverse = math.rsqrt(math.reduce_sum(wide * wide)) * math.cast(count, wide.dtype)
        scaled = values * clip_norm * math.minimum(narrowed(inverse, values), 1.0 / clip_norm)
        return _with_values(t, identity(scaled, scope))

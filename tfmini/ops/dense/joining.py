"""Joining tensors along an axis, and taking them apart along one."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

from tfmini.framework.build import (
    TensorLike,
    build_op,
    build_operation,
    convert_to_tensor,
    is_tensor,
    op_scope,
)
from tfmini.framework.gradient_rules import gradient, no_gradient
from tfmini.framework.nest import as_list
from tfmini.framework.static_value import get_static_value
from tfmini.framework.tensor import Operation, Tensor
from tfmini.framework.tensor_shape import Dimension
from tfmini.ops.dense import array, math, shaping
from tfmini_core import dtypes, shapes

__all__ = ["concat", "parallel_stack", "split", "stack", "unstack"]

no_gradient("ConcatOffset")


def concat(values: TensorLike, axis: TensorLike, name: str | None = "concat") -> Tensor:
    """Joins tensors along an axis that they have."""
    if isinstance(values, int) and isinstance(axis, list | tuple):
        values, axis = axis, values  # their order before TensorFlow 1.0
    values = as_list(values)
    with op_scope(name, "concat", values) as scope:
        if len(values) == 1:
            return build_op("Identity", values[0], name=name or "concat")
        return build_op("ConcatV2", _with_typed_start(values), axis, name=scope)


def _with_typed_start(values: list[TensorLike]) -> list[TensorLike]:
    """An empty list has no dtype of its own, so it takes that of the first value with one."""
    if any(map(is_tensor, values)) or not values or not _is_empty_list(values[0]):
        return values
    rest = [x for x in values if not _is_empty_list(x)]
    return (
        [convert_to_tensor([], convert_to_tensor(rest[0]).dtype), *values[1:]] if rest else values
    )


def _is_empty_list(value: TensorLike) -> bool:
    return isinstance(value, list | tuple) and not value


@gradient("ConcatV2")
def _concat_grad(op: Operation, g: Tensor) -> list[Tensor | None]:
    *parts, axis = op.inputs
    known = get_static_value(axis)
    sizes: list[Any]
    if known is None:
        sizes = [array.shape(part)[axis] for part in parts]
    else:
        sizes = [shaping.dimension(part, int(known)) for part in parts]
    grads = split(g, sizes, math.cast(axis, dtypes.int32))
    for part, grad in zip(parts, grads):
        grad.set_shape(part.shape)
    return [*grads, None]


def split(
    value: TensorLike,
    num_or_size_splits: TensorLike,
    axis: TensorLike = 0,
    num: int | None = None,
    name: str | None = "split",
) -> list[Tensor]:
    """Cuts a tensor into a number of equal parts, or into parts of given sizes (one may be -1)."""
    name = name or "split"
    if isinstance(value, int) and not isinstance(axis, numbers.Integral):
        value, axis = axis, value  # their order before TensorFlow 1.0
    if isinstance(num_or_size_splits, numbers.Integral | Dimension):
        count = int(num_or_size_splits)
        return build_operation("Split", axis, value, num_split=count, name=name).outputs
    with op_scope(name, "split", [value, num_or_size_splits]) as scope:
        sizes = convert_to_tensor(num_or_size_splits, name="size_splits")
        if sizes.shape.rank == 0:
            raise ValueError("the number of parts must be a Python integer, and not a tensor")
        num = shapes.with_rank(sizes.static_shape, 1, "the sizes")[0] if num is None else num
        if num is None:
            raise ValueError(f"cannot tell how many sizes '{sizes.name}' holds; pass num")
        return build_operation("SplitV", value, sizes, axis, num_split=num, name=scope).outputs


@gradient("Split")
def _split_grad(op: Operation, *grads: Tensor | None) -> tuple[None, Tensor]:
    return None, concat(with_zeros(op, grads), op.inputs[0])


@gradient("SplitV")
def _split_v_grad(op: Operation, *grads: Tensor | None) -> tuple[Tensor, None, None]:
    return concat(with_zeros(op, grads), op.inputs[2]), None, None


def with_zeros(op: Operation, grads: Sequence[Tensor | None]) -> list[Tensor]:
    """The gradients of an op's outputs, with zeros for the outputs that have none."""
    return [array.zeros_like(y) if g is None else g for y, g in zip(op.outputs, grads)]


def stack(values: TensorLike, axis: int = 0, name: str | None = "stack") -> Tensor:
    """Joins tensors of one shape along a new axis."""
    if axis == 0:
        return convert_to_tensor(values, name=name or "stack")
    return build_op("Pack", list(values), axis=axis, name=name or "stack")


def parallel_stack(values: Sequence[TensorLike], name: str | None = "parallel_stack") -> Tensor:
    """`stack` along axis 0."""
    return stack(values, name=name)


@gradient("Pack")
def _pack_grad(op: Operation, g: Tensor) -> list[Tensor]:
    return unstack(g, op.attrs["N"], op.attrs["axis"])


def unstack(
    value: TensorLike, num: int | None = None, axis: int = 0, name: str | None = "unstack"
) -> list[Tensor]:
    """The tensor's slices along an axis, of which there must be a known number."""
    if num is None:
        value = convert_to_tensor(value)
        static = value.static_shape
        num = None if static is None else static[shapes.normalize_axis(axis, len(static))]
        if num is None:
            raise ValueError(f"cannot tell the size of axis {axis} of {value!r}; pass num")
    return build_operation("Unpack", value, num=num, axis=axis, name=name or "unstack").outputs


@gradient("Unpack")
def _unpack_grad(op: Operation, *grads: Tensor | None) -> Tensor:
    return stack(with_zeros(op, grads), op.attrs["axis"])

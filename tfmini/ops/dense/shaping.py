"""Asking for a tensor's shape, and giving its elements another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tfmini.framework.build import (
    TensorLike,
    build_op,
    build_operation,
    constant,
    convert_to_tensor,
    is_tensor,
    op_scope,
)
from tfmini.framework.composite import Composite
from tfmini.framework.gradient_rules import gradient, no_gradient
from tfmini.framework.static_value import get_static_value
from tfmini.framework.tensor import Operation, Tensor
from tfmini.framework.tensor_shape import TensorShape
from tfmini.ops.dense import array, math
from tfmini.ops.dense.broadcasting import unbroadcast
from tfmini.ops.dense.factories import either
from tfmini_core import dtypes, shapes

__all__ = [
    "bitcast",
    "broadcast_dynamic_shape",
    "broadcast_static_shape",
    "broadcast_to",
    "ensure_shape",
    "expand_dims",
    "rank",
    "reshape",
    "shape",
    "shape_n",
    "size",
    "squeeze",
    "tile",
    "transpose",
]

no_gradient("Shape", "ShapeN", "Size", "Rank", "BroadcastArgs", "BroadcastGradientArgs", "Bitcast")


def as_integers(value: TensorLike, dtype: Any = dtypes.int32) -> TensorLike:
    """Keeps an empty list from becoming a tensor of floats."""
    is_empty = isinstance(value, list | tuple | range) and not value
    return constant([], dtype) if is_empty else value


def _dense_shape(value: Any) -> Tensor | None:
    """The shape that a SparseTensor or an IndexedSlices carries."""
    carried = getattr(value, "dense_shape", None) if isinstance(value, Composite | tuple) else None
    return None if carried is None else convert_to_tensor(carried)


def shape(input: TensorLike, name: str | None = None, out_type: Any = None) -> Tensor:
    """The sizes of a tensor, as a vector. It is a constant where they are all known."""
    out_type = out_type or dtypes.int32
    with op_scope(name, "Shape", [input]) as scope:
        if (dense_shape := _dense_shape(input)) is not None:
            return math.cast(dense_shape, out_type)
        tensor = convert_to_tensor(input)
        if shapes.is_known(tensor.static_shape):
            return constant(tensor.static_shape, out_type, name=scope)
        return build_op("Shape", tensor, out_type=out_type, name=scope)


def shape_n(
    input: Sequence[TensorLike], out_type: Any = dtypes.int32, name: str | None = None
) -> list[Tensor]:
    """The shape of each tensor."""
    return build_operation("ShapeN", list(input), out_type=out_type, name=name).outputs


def size(input: TensorLike, name: str | None = None, out_type: Any = None) -> Tensor:
    """The number of elements."""
    out_type = out_type or dtypes.int32
    with op_scope(name, "Size", [input]) as scope:
        if (dense_shape := _dense_shape(input)) is not None:
            return math.reduce_prod(math.cast(dense_shape, out_type), 0, name=scope)
        tensor = convert_to_tensor(input)
        count = shapes.product(tensor.static_shape)
        if count is not None:
            return constant(count, out_type, name=scope)
        return build_op("Size", tensor, out_type=out_type, name=scope)


def rank(input: TensorLike, name: str | None = None) -> Tensor:
    """The number of axes."""
    with op_scope(name, "Rank", [input]) as scope:
        if (dense_shape := _dense_shape(input)) is not None:
            return size(dense_shape, scope)
        tensor = convert_to_tensor(input)
        if tensor.static_shape is not None:
            return constant(len(tensor.static_shape), name=scope)
        return build_op("Rank", tensor, name=scope)


def dimension(x: Tensor, axis: int) -> int | Tensor:
    """One size: a number where it is known now, and otherwise a tensor."""
    known = None if x.static_shape is None else x.static_shape[axis]
    return shape(x)[axis] if known is None else known


def positive_axis(axis: TensorLike, x: Tensor) -> Any:
    """An axis of `x` that is not negative: a number where it can be, and otherwise a tensor."""
    known = get_static_value(axis)
    if known is not None and x.static_shape is not None:
        return shapes.normalize_axis(int(known), len(x.static_shape))
    if known is not None and known >= 0:
        return int(known)
    return math.cast(axis, dtypes.int32) % rank(x)


def broadcast_dynamic_shape(shape_x: TensorLike, shape_y: TensorLike) -> Tensor:
    """The shape that two shape tensors broadcast to."""
    return build_op("BroadcastArgs", shape_x, shape_y)


def broadcast_static_shape(shape_x: Any, shape_y: Any) -> TensorShape:
    """The TensorShape that two others broadcast to."""
    return TensorShape(shapes.broadcast(TensorShape(shape_x).static, TensorShape(shape_y).static))


def ensure_shape(x: TensorLike, shape: Any, name: str | None = None) -> Tensor:
    """`x`, with its shape declared now and checked when it runs."""
    return build_op("EnsureShape", x, shape=TensorShape(shape), name=name)


@gradient("EnsureShape")
def _ensure_shape_grad(op: Operation, g: Tensor) -> Tensor:
    return g


def reshape(tensor: TensorLike, shape: TensorLike, name: str | None = None) -> Tensor:
    """The same elements in another shape, in which one size may be -1."""
    return build_op("Reshape", tensor, shape, name=name)


def reshape_like(x: Tensor, model: Tensor) -> Tensor:
    """`x` in the shape of `model`. It avoids a dependency on `model` if the static shape allows."""
    static = model.static_shape
    if static is not None and static.count(None) == 1 and 0 not in static:
        return reshape(x, [-1 if each is None else each for each in static])
    return reshape(x, shape(model))


def expand_dims(
    input: TensorLike, axis: TensorLike = None, name: str | None = None, dim: TensorLike = None
) -> Tensor:
    """Inserts an axis of size 1."""
    axis = either(axis=axis, dim=dim)
    if axis is None:
        raise ValueError("tf.expand_dims needs an axis")
    return build_op("ExpandDims", input, axis, name=name)


def squeeze(
    input: TensorLike, axis: Any = None, name: str | None = None, squeeze_dims: Any = None
) -> Tensor:
    """Removes these axes of size 1, or all such axes."""
    axis = either(axis=axis, squeeze_dims=squeeze_dims)
    axes = axis if axis is None or hasattr(axis, "__len__") else [axis]
    return build_op("Squeeze", input, squeeze_dims=axes, name=name)


@gradient("Reshape", "ExpandDims", "Squeeze")
def _reshape_grad(op: Operation, g: Tensor) -> list[Tensor | None]:
    return [reshape_like(g, op.inputs[0]), *[None] * (len(op.inputs) - 1)]


def bitcast(input: TensorLike, type: Any, name: str | None = None) -> Tensor:
    """The same bytes, read as another dtype."""
    return build_op("Bitcast", input, type=type, name=name)


def tile(input: TensorLike, multiples: TensorLike, name: str | None = None) -> Tensor:
    """Repeats the whole tensor `multiples[i]` times along each axis i."""
    return build_op("Tile", input, multiples, name=name)


@gradient("Tile")
def _tile_grad(op: Operation, g: Tensor) -> tuple[Tensor, None]:
    x, multiples = op.inputs
    # Each axis is split into (copy, element), and the copies are summed.
    pairs = array.stack([multiples, shape(x, out_type=multiples.dtype.base_dtype)], axis=1)
    copies = reshape(g, reshape(pairs, [-1]))
    total = math.reduce_sum(copies, array.range(0, size(pairs), 2))
    total.set_shape(x.shape)
    return total, None


def broadcast_to(input: TensorLike, shape: TensorLike, name: str | None = None) -> Tensor:
    """Repeats the tensor along its missing axes and those of size 1, until it has `shape`."""
    return build_op("BroadcastTo", input, shape, name=name)


@gradient("BroadcastTo")
def _broadcast_to_grad(op: Operation, g: Tensor) -> tuple[Tensor, None]:
    x = op.inputs[0]
    return unbroadcast(g, x, [x, op.outputs[0]]), None


def transpose(
    a: TensorLike, perm: TensorLike = None, name: str | None = "transpose", conjugate: bool = False
) -> Tensor:
    """Puts axis `perm[i]` in place i. By default the axes are reversed."""
    with op_scope(name, "transpose", [a]) as scope:
        a = a if is_tensor(a) and not isinstance(a, Composite) else convert_to_tensor(a, name="a")
        if conjugate and a.dtype.is_complex:
            a = build_op("Conj", a)
        if perm is None:
            count = a.shape.rank
            perm = array.range(rank(a) - 1, -1, -1) if count is None else [*range(count)][::-1]
        return build_op("Transpose", a, perm, name=scope)


@gradient("Transpose")
def _transpose_grad(op: Operation, g: Tensor) -> tuple[Tensor, None]:
    perm = op.inputs[1]
    known = get_static_value(perm)
    if known is not None:
        return transpose(g, (known % max(len(known), 1)).argsort().tolist()), None
    return transpose(g, array.invert_permutation(perm % math.cast(size(perm), perm.dtype))), None

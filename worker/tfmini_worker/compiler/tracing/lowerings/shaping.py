"""Lowers the ops that report a shape, compute with shapes, or rearrange one tensor."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from tfmini_core import shapes
from tfmini_core.dtypes import Array, DType
from tfmini_core.graph.ir import Node
from tfmini_core.ops.array_shaping import range_length, reshaped
from tfmini_worker.compiler.ir.program import IrTensor
from tfmini_worker.compiler.ir.sizes import Size, Sizes, constants, product
from tfmini_worker.compiler.tracing.lowering import lowering
from tfmini_worker.compiler.tracing.scopes import Unsupported
from tfmini_worker.compiler.tracing.trace import Tracer
from tfmini_worker.compiler.tracing.walk import evaluate


@lowering("Shape")
def shape(t: Tracer, x: IrTensor, *, out_type: DType) -> IrTensor:
    return t.from_sizes(x.shape, out_type.numpy)


@lowering("ShapeN")
def shape_n(t: Tracer, tensors: list[IrTensor], *, out_type: DType) -> list[IrTensor]:
    return [shape(t, x, out_type=out_type) for x in tensors]


@lowering("Size")
def size(t: Tracer, x: IrTensor, *, out_type: DType) -> IrTensor:
    return t.from_size(x.size, out_type.numpy)


@lowering("Rank")
def rank(t: Tracer, x: IrTensor) -> IrTensor:
    return t.constant(x.rank, np.int32)


@lowering("BroadcastArgs")
def broadcast_args(t: Tracer, a: IrTensor, b: IrTensor) -> IrTensor:
    return t.from_sizes(t.common_shape(t.dimensions(a), t.dimensions(b)), a.dtype)


@lowering("BroadcastGradientArgs")
def broadcast_gradient_args(t: Tracer, a: IrTensor, b: IrTensor, *, node: Node) -> list[IrTensor]:
    """Symbols count as not 1. Where one is 1, summing along its axis would change nothing."""
    given = t.dimensions(a), t.dimensions(b)
    both = [t.aligned_shape(each, t.common_shape(*given)) for each in given]
    return evaluate(t, node, [np.array([1 if n == 1 else 2 for n in x], a.dtype) for x in both])


@lowering("ConcatOffset", static=[0])
def concat_offset(t: Tracer, dimension: Array, parts: list[IrTensor]) -> list[IrTensor]:
    sizes = [t.sizes(part) for part in parts]
    axis = shapes.normalize_axis(dimension.item(), len(sizes[0]))
    rest = t.assume_same(*(each[:axis] + each[axis + 1 :] for each in sizes))
    starts = itertools.accumulate((each[axis] for each in sizes[:-1]), initial=0)
    return [
        t.from_sizes([*[0] * axis, n, *[0] * (len(rest) - axis)], parts[0].dtype) for n in starts
    ]


@lowering("InvertPermutation", static=[0])
@lowering("ListDiff", static=[0, 1], accepts=lambda node: node.attrs["T"].is_integer)
def of_axes(t: Tracer, *inputs: Array, node: Node) -> list[IrTensor]:
    """Gradients use these on lists of axes, which are known."""
    return evaluate(t, node, inputs)


@lowering("Range")
def range_(t: Tracer, start: IrTensor, limit: IrTensor, delta: IrTensor, *, node: Node) -> IrTensor:
    length: Size
    if start.dtype.kind == "i":
        step = int(t.static_value(delta))
        distance = (t.size(limit) - t.size(start)) * (1 if step > 0 else -1)
        t.assume_at_least(abs(step), 1)
        t.assume_at_least(distance)
        length = (distance + abs(step) - 1) // abs(step)
        if (t.size(start), step) == (0, 1):
            return t.iota(length, start.dtype)
    else:
        length = range_length(*(t.static_value(x)[()] for x in (start, limit, delta)))
    steps = t.cast(t.iota(length), start.dtype)
    return t.map(lambda e, start, step, delta: start + step * delta, start, steps, delta)


def completed(t: Tracer, shape: Sizes, wanted: Sizes) -> Sizes:
    """`wanted`, with its -1 worked out so that it has as many elements as `shape`."""
    if (old := constants(shape)) is not None and (new := constants(wanted)) is not None:
        return tuple(size or 0 for size in reshaped(old, new))
    others = [size for size in wanted if size != -1]
    for size in others:
        t.assume_at_least(size)
    if len(others) == len(wanted):
        return wanted
    if 0 in others:
        raise Unsupported("the -1 of an empty shape depends on which other sizes are 0")
    t.assume_at_least(product(others), 1)
    missing = product(shape) // product(others)
    return tuple(missing if size == -1 else size for size in wanted)


@lowering("Reshape")
def reshape(t: Tracer, x: IrTensor, shape: IrTensor) -> IrTensor:
    return t.reshape(x, completed(t, x.shape, t.sizes(shape)))


@lowering("ExpandDims", static=[1])
def expand_dims(t: Tracer, x: IrTensor, axis: Array) -> IrTensor:
    return t.index(x, *[slice(None)] * shapes.normalize_axis(axis.item(), x.rank + 1), None)


@lowering("Squeeze")
def squeeze(t: Tracer, x: IrTensor, *, squeeze_dims: Sequence[int]) -> IrTensor:
    dropped = {range(x.rank)[axis] for axis in squeeze_dims}
    for axis, size in enumerate(x.shape):
        if axis in dropped or (size == 1 and not squeeze_dims):
            t.assume_equal(size, 1)
            dropped.add(axis)
        elif not (squeeze_dims or isinstance(size, int)):
            t.assume_at_least(size, 2)
    return t.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


@lowering("Transpose", static=[1])
def transpose(t: Tracer, x: IrTensor, perm: Array) -> IrTensor:
    return t.transpose(x, [axis % x.rank for axis in perm.tolist()])


@lowering("BroadcastTo")
def broadcast_to(t: Tracer, x: IrTensor, shape: IrTensor) -> IrTensor:
    return t.broadcast(x, t.dimensions(shape))


@lowering("Tile")
def tile(t: Tracer, x: IrTensor, multiples: IrTensor) -> IrTensor:
    pairs = list(zip(t.dimensions(multiples), x.shape, strict=True))
    spread = t.reshape(x, [n for size in x.shape for n in (1, size)])
    copies = t.broadcast(spread, [n for pair in pairs for n in pair])
    return t.reshape(copies, list(map(product, pairs)))


@lowering("ReverseV2", static=[1])
def reverse(t: Tracer, x: IrTensor, axes: Array) -> IrTensor:
    chosen = {range(x.rank)[axis] for axis in axes.flat}
    return t.index(x, *(slice(None, None, -1 if axis in chosen else 1) for axis in range(x.rank)))


@lowering("Fill")
def fill(t: Tracer, shape: IrTensor, value: IrTensor) -> IrTensor:
    return t.broadcast(value, t.dimensions(shape))


@lowering("ZerosLike", "OnesLike")
def filled_like(t: Tracer, x: IrTensor, *, node: Node) -> IrTensor:
    return t.full(x.shape, node.op == "OnesLike", x.dtype)


@lowering("OneHot")
def one_hot(
    t: Tracer, indices: IrTensor, depth: IrTensor, on: IrTensor, off: IrTensor, *, axis: int
) -> IrTensor:
    axis = indices.rank if axis == -1 else axis
    classes = t.iota(t.dimensions(depth)[0], np.int64 if indices.dtype == np.int64 else np.int32)
    return t.map(
        lambda e, on, off, index, place: e.select(e.cast(index, e.dtype(place)).eq(place), on, off),
        on,
        off,
        t.index(indices, *[slice(None)] * axis, None),
        t.index(classes, slice(None), *[None] * (indices.rank - axis)),
    )

"""Lowers the ops that report a shape or rearrange one tensor. Nearly all become views."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfmini_core.dtypes import Array, DType
from tfmini_core.ir import Node
from tfmini_worker.compiler.lowering import lowering
from tfmini_worker.compiler.specialize import evaluate
from tfmini_worker.compiler.tensors import Rows, Sizes, Tensor
from tfmini_worker.compiler.trace import Refusal, Trace

_MOST_CONSTANT = 1 << 22  # elements of a range that is stored


def sizes_tensor(t: Trace, sizes: list[int | Rows], dtype: DType) -> Tensor:
    """A vector of sizes, which remembers them even where they are known only at run time."""
    if max(size.most if isinstance(size, Rows) else size for size in [0, *sizes]) > dtype.max:
        raise Refusal("a size does not fit its type")
    if not any(isinstance(size, Rows) for size in sizes):
        return t.constant(np.array(sizes), dtype.numpy)
    result = t.empty((len(sizes),), dtype.numpy, in_parts=True)
    for index, size in enumerate(sizes):
        count = size.cell if isinstance(size, Rows) else t.constant(size, np.int64)
        t.map_into([result.sliced(index)], lambda e, n, *, to: e.cast(n, to), count, to=dtype)
        result.buffer.sizes[index] = size
    return result


@lowering("Shape", any_rows=True)
def shape(t: Trace, x: Tensor, *, out_type: DType) -> Tensor:
    return sizes_tensor(t, [x.length, *x.shape[1:]] if x.shape else [], out_type)


@lowering("ShapeN", any_rows=True)
def shape_n(t: Trace, tensors: list[Tensor], *, out_type: DType) -> list[Tensor]:
    return [shape(t, x, out_type=out_type) for x in tensors]


@lowering("Size", any_rows=True)
def size(t: Trace, x: Tensor, *, out_type: DType) -> Tensor:
    if x.rows and x.size != x.shape[0]:
        raise Refusal("the number of rows is not known")
    return sizes_tensor(t, [x.rows or x.size], out_type).sliced(0)


@lowering("Rank", any_rows=True)
def rank(t: Trace, x: Tensor) -> Tensor:
    return t.constant(x.rank, np.int32)


@lowering("BroadcastArgs", "BroadcastGradientArgs", "ConcatOffset", static=[0, 1])
@lowering("InvertPermutation", static=[0])
def shape_arithmetic(t: Trace, *inputs: Any, node: Node) -> list[Tensor]:
    flat = [x for each in inputs for x in (each if isinstance(each, list) else [each])]
    return evaluate(t, node, flat)


@lowering("ListDiff", accepts=lambda node: node.attrs["T"].is_integer)
def only_when_folded(t: Trace, *inputs: Any) -> None:
    """Gradients use this on shapes, and there it never gets this far."""
    raise Refusal("its inputs are not known")


@lowering("Range", static=[0, 1, 2])
def range_(t: Trace, *bounds: Array, node: Node, out: Sizes) -> list[Tensor]:
    if out[0] > _MOST_CONSTANT:
        raise Refusal("the range is too long to store")
    return evaluate(t, node, bounds)


@lowering("Reshape", "ExpandDims", static=[1])
@lowering("Squeeze")
def reshape(t: Trace, x: Tensor, *_: Array, out: Sizes) -> Tensor:
    return t.reshape(x, out)


@lowering("Transpose", static=[1])
def transpose(t: Trace, x: Tensor, perm: Array) -> Tensor:
    return x.transposed([axis % x.rank for axis in perm.tolist()])


@lowering("BroadcastTo", static=[1])
def broadcast_to(t: Trace, x: Tensor, _: Array, *, out: Sizes) -> Tensor:
    return x.broadcast(out)


@lowering("Tile", static=[1])
def tile(t: Trace, x: Tensor, multiples: Array, *, out: Sizes) -> Tensor:
    spread = t.reshape(x, [n for size in x.shape for n in (1, size)])
    copies = [n for pair in zip(multiples.tolist(), x.shape) for n in pair]
    return t.reshape(spread.broadcast(copies), out)


@lowering("ReverseV2", static=[1])
def reverse(t: Trace, x: Tensor, axes: Array) -> Tensor:
    chosen = {range(x.rank)[axis] for axis in axes.flat}
    if len(chosen) != axes.size:
        raise Refusal("an axis is given twice")
    return x.sliced(*(slice(None, None, -1 if axis in chosen else 1) for axis in range(x.rank)))


@lowering("Fill", static=[0])
def fill(t: Trace, _: Array, value: Tensor, *, out: Sizes) -> Tensor:
    return value.broadcast(out)


@lowering("ZerosLike", "OnesLike", any_rows=True)
def filled_like(t: Trace, x: Tensor, *, node: Node) -> Tensor:
    return t.full(x.shape, node.op == "OnesLike", x.dtype)._replace(rows=x.rows)


@lowering("OneHot", static=[1])
def one_hot(
    t: Trace, indices: Tensor, depth: Array, on: Tensor, off: Tensor, *, axis: int
) -> Tensor:
    if depth > _MOST_CONSTANT:
        raise Refusal("the depth is too great")
    axis = indices.rank if axis == -1 else axis
    wide = np.int64 if indices.dtype == np.int64 else np.int32
    classes = t.constant(
        np.arange(int(depth), dtype=wide).reshape(-1, *[1] * (indices.rank - axis))
    )
    return t.map(
        lambda e, on, off, index, place: e.select(e.cast(index, e.dtype(place)).eq(place), on, off),
        on,
        off,
        indices.sliced(*[slice(None)] * axis, None),
        classes,
    )

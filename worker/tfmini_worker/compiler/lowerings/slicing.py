"""Lowers the ops that cut tensors, which make views, and those that join or pad them.

A join copies each piece into its part of the result. Fusion then has the loop that computes a
piece store it there in the first place.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from tfmini_core.dtypes import Array
from tfmini_core.ir import Node
from tfmini_core.ops.array_slicing import strided_key
from tfmini_core.shapes import Dims
from tfmini_worker.compiler.lowering import lowering
from tfmini_worker.compiler.lowerings.gathering import gather
from tfmini_worker.compiler.lowerings.products import matmul
from tfmini_worker.compiler.tensors import Sizes, Tensor
from tfmini_worker.compiler.trace import Refusal, Trace, Unknown
from tfmini_worker.lanes import Emitter, Lanes

_KNOWN_INDEX = (int, slice, type(None), type(...))


def _pieces(x: Tensor, axis: int, shapes: Sequence[Sizes]) -> list[Tensor]:
    edges = itertools.accumulate((shape[axis] for shape in shapes), initial=0)
    return [x.along(axis, slice(*pair)) for pair in itertools.pairwise(edges)]


def joined(t: Trace, values: Sequence[Tensor], axis: int) -> Tensor:
    if len(values) == 1:
        return values[0]
    shape = list(values[0].shape)
    shape[axis] = sum(x.shape[axis] for x in values)
    result = t.empty(shape, values[0].dtype, in_parts=True)
    for piece, value in zip(_pieces(result, axis, [x.shape for x in values]), values):
        t.copy(piece, value)
    return result


@lowering("ConcatV2", static=[1])
def concat(t: Trace, values: list[Tensor], axis: Array) -> Tensor:
    return joined(t, values, axis.item())


@lowering("Pack")
def pack(t: Trace, values: Sequence[Tensor], *, axis: int, out: Sizes) -> Tensor:
    before = [slice(None)] * (axis % len(out))
    result = joined(t, [x.sliced(*before, None) for x in values], axis)
    if len(out) == 1:
        t.memo["elements", result] = [x.known for x in values]
    return result


@lowering("Split", static=[0])
def split(t: Trace, axis: Array, value: Tensor, *, outs: list[Sizes]) -> list[Tensor]:
    return _pieces(value, axis.item(), outs)


@lowering("SplitV", static=[1, 2])
def split_v(t: Trace, value: Tensor, _: Array, axis: Array, *, outs: list[Sizes]) -> list[Tensor]:
    product = t.memo.get(("product", value))
    if product is None or not product.spec.transpose_b or axis.item() % 2 == 0:
        return _pieces(value, axis.item(), outs)
    # The gradient of `concat([input, state]) @ w`. As a product each, an unused part is dropped.
    flags = {"transpose_a": product.spec.transpose_a, "transpose_b": True}
    parts = _pieces(product.b, 0, [shape[::-1] for shape in outs])
    return [matmul(t, product.a, b, **flags) for b in parts]


@lowering("Unpack")
def unpack(t: Trace, value: Tensor, *, axis: int, num: int) -> list[Tensor]:
    return [value.along(axis, index) for index in range(num)]


@lowering("Slice", static=[1, 2])
def slice_(t: Trace, x: Tensor, begin: Array, _: Array, *, out: Sizes) -> Tensor:
    return x.sliced(*(slice(start, start + size) for start, size in zip(begin.tolist(), out)))


@lowering("StridedSlice", static=[3])
def strided_slice(
    t: Trace, x: Tensor, begin: Tensor, end: Tensor, step: Array, *, node: Node
) -> Tensor:
    """One index, as in `x[:, i]`, may be known only at run time."""
    starts, stops = _elements(t, begin), _elements(t, end)
    key = list(strided_key(node.attrs, starts, stops, tuple(step.tolist())))
    unknown = [i for i, item in enumerate(key) if not isinstance(item, _KNOWN_INDEX)]
    if not unknown:
        return _view(x, key)
    place = unknown[0]
    if len(unknown) > 1 or not node.attrs["shrink_axis_mask"] >> place & 1:
        raise Unknown(begin if begin.known is None else end)
    key[place] = slice(None)
    rows = _view(x, key)
    # The axes on one side of the ellipsis can be counted.
    if place < key.index(...):
        axis = sum(not isinstance(item, int) for item in key[:place])
    else:
        axis = rows.rank - sum(not isinstance(item, int) for item in key[place:])
    wrapped = t.map(_from_the_end, begin.sliced(place), size=rows.shape[axis])
    return gather(t, rows, wrapped, axis)


def _from_the_end(e: Emitter, index: Lanes, *, size: int) -> Lanes:
    return e.select(index < 0, index + size, index)


def _elements(t: Trace, vector: Tensor) -> Dims:
    """What is known of each element."""
    known = vector.known
    values = t.memo.get(("elements", vector), [None] * vector.size) if known is None else known
    return tuple(None if value is None else int(value) for value in values)


def _view(x: Tensor, key: Sequence[Any]) -> Tensor:
    at, skipped = key.index(...), x.rank - (len(key) - key.count(None) - 1)
    return x.sliced(*key[:at], *[slice(None)] * skipped, *key[at + 1 :])


@lowering("StridedSliceGrad", static=[0, 1, 2, 3])
def strided_slice_grad(
    t: Trace, _: Array, begin: Array, end: Array, step: Array, dy: Tensor, *, node: Node, out: Sizes
) -> Tensor:
    result = t.copied(t.full(out, 0, dy.dtype))
    window = _view(
        result, strided_key(node.attrs, *(tuple(x.tolist()) for x in (begin, end, step)))
    )
    if window.shape != dy.shape:
        raise Refusal("the gradient does not fit the slice")
    t.copy(window, dy)
    return result


@lowering("Pad", "PadV2", static=[1])
def pad(t: Trace, x: Tensor, paddings: Array, value: Tensor | None = None, *, out: Sizes) -> Tensor:
    result = inside = t.empty(out, x.dtype, in_parts=True)
    filler = value or t.constant(0, x.dtype)
    for axis, (before, size) in enumerate(zip(paddings[:, 0].tolist(), x.shape)):
        t.copy(inside.along(axis, slice(before)), filler)
        t.copy(inside.along(axis, slice(before + size, None)), filler)
        inside = inside.along(axis, slice(before, before + size))
    t.copy(inside, x)
    return result

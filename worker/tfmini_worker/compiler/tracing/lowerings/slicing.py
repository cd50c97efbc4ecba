"""Lowers the ops that cut tensors, and those that join or pad them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from tfmini_core.dtypes import Array
from tfmini_core.graph.ir import Node
from tfmini_core.ops.array_slicing import strided_key
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import IrTensor
from tfmini_worker.compiler.ir.sizes import Size, Sizes, total
from tfmini_worker.compiler.tracing.lowering import lowering
from tfmini_worker.compiler.tracing.lowerings.products import columns_of
from tfmini_worker.compiler.tracing.scopes import InvalidInputs
from tfmini_worker.compiler.tracing.trace import Index, Tracer


def _pieces(t: Tracer, x: IrTensor, axis: int, sizes: Sequence[Size]) -> list[IrTensor]:
    t.assume_equal(total(sizes), x.shape[axis])
    starts = itertools.accumulate(sizes, initial=0)
    return [t.part(x, axis, start, size) for start, size in zip(starts, sizes)]


@lowering("ConcatV2", static=[1])
def concat(t: Tracer, values: list[IrTensor], axis: Array) -> IrTensor:
    return t.concatenate(values, axis.item())


@lowering("Pack")
def pack(t: Tracer, values: Sequence[IrTensor], *, axis: int) -> IrTensor:
    return t.stack(values, axis)


@lowering("Split", static=[0])
def split(t: Tracer, axis: Array, value: IrTensor, *, num_split: int) -> list[IrTensor]:
    return _pieces(t, value, axis.item(), [value.shape[axis.item()] // num_split] * num_split)


@lowering("SplitV", static=[2])
def split_v(t: Tracer, value: IrTensor, lengths: IrTensor, axis: Array) -> list[IrTensor]:
    given = t.sizes(lengths)
    left = value.shape[axis.item()] - total(size for size in given if size != -1)
    sizes = [left if size == -1 else size for size in given]
    pieces = _pieces(t, value, axis.item(), sizes)
    if value.rank != 2 or axis.item() % 2 == 0:
        return pieces
    return [columns_of(t, value, *x) for x in zip(itertools.accumulate(sizes, initial=0), sizes)]


@lowering("Unpack")
def unpack(t: Tracer, value: IrTensor, *, axis: int, num: int) -> list[IrTensor]:
    t.assume_equal(value.shape[axis], num)
    return [t.along(value, axis, index) for index in range(num)]


@lowering("Slice")
def slice_(t: Tracer, x: IrTensor, begin: IrTensor, size: IrTensor) -> IrTensor:
    starts = t.sizes(begin)
    bounds = zip(starts, t.sizes(size), x.shape, strict=True)
    return t.window(x, starts, [end - start if n == -1 else n for start, n, end in bounds])


def _key(
    t: Tracer, rank: int, begin: IrTensor, end: IrTensor, step: Array, node: Node
) -> list[Index]:
    """Without its ellipsis."""
    bounds: Any = t.sizes(begin), t.sizes(end), tuple(step.tolist())
    key = strided_key(node.attrs, *bounds)
    at, skipped = key.index(...), rank - (len(key) - key.count(None) - 1)
    if skipped < 0:
        raise InvalidInputs("there are more indices than axes")
    return [*key[:at], *[slice(None)] * skipped, *key[at + 1 :]]


@lowering("StridedSlice", static=[3])
def strided_slice(
    t: Tracer, x: IrTensor, begin: IrTensor, end: IrTensor, step: Array, *, node: Node
) -> IrTensor:
    return t.index(x, *_key(t, x.rank, begin, end, step, node))


@lowering("StridedSliceGrad", static=[3])
def strided_slice_grad(
    t: Tracer,
    shape: IrTensor,
    begin: IrTensor,
    end: IrTensor,
    step: Array,
    dy: IrTensor,
    *,
    node: Node,
) -> IrTensor:
    sizes = t.dimensions(shape)
    starts, steps, counts, sliced = t.resolve(sizes, _key(t, len(sizes), begin, end, step, node))
    inputs = [t.reshape(t.conform(dy, sliced), counts), t.constant(0, dy.dtype)]
    return t.apply(p.Pad(starts, steps), inputs, dy.dtype, sizes)


def margins(t: Tracer, paddings: IrTensor) -> list[tuple[Size, Size]]:
    """Before and after each axis."""
    flat = t.dimensions(paddings)
    return list(zip(flat[::2], flat[1::2], strict=True))


def padded(
    t: Tracer, x: IrTensor, margins: Sequence[Sizes], filler: IrTensor | None = None
) -> IrTensor:
    shape = [size + total(pair) for size, pair in zip(x.shape, margins, strict=True)]
    primitive = p.Pad(tuple(before for before, _ in margins), (1,) * x.rank)
    return t.apply(primitive, [x, filler or t.constant(0, x.dtype)], x.dtype, shape)


@lowering("Pad", "PadV2")
def pad(t: Tracer, x: IrTensor, paddings: IrTensor, filler: IrTensor | None = None) -> IrTensor:
    return padded(t, x, margins(t, paddings), filler)

"""Lowers the ops that cut tensors, and those that join or pad them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from tfmini_core.dtypes import Array
from tfmini_core.graph.ir import Node
from tfmini_core.ops.array_slicing import strided_key
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import Tensor
from tfmini_worker.compiler.ir.sizes import (
    Size,
    Sizes,
    total,
)
from tfmini_worker.compiler.tracing.lowering import lowering
from tfmini_worker.compiler.tracing.lowerings.products import columns_of
from tfmini_worker.compiler.tracing.scopes import InvalidInputs
from tfmini_worker.compiler.tracing.trace import Index, Trace


def _pieces(t: Trace, x: Tensor, axis: int, sizes: Sequence[Size]) -> list[Tensor]:
    t.assume_equal(total(sizes), x.shape[axis])
    starts = itertools.accumulate(sizes, initial=0)
    return [t.part(x, axis, start, size) for start, size in zip(starts, sizes)]


@lowering("ConcatV2", static=[1])
def concat(t: Trace, values: list[Tensor], axis: Array) -> Tensor:
    return t.concatenate(values, axis.item())


@lowering("Pack")
def pack(t: Trace, values: Sequence[Tensor], *, axis: int) -> Tensor:
    return t.stack(values, axis)


@lowering("Split", static=[0])
def split(t: Trace, axis: Array, value: Tensor, *, num_split: int) -> list[Tensor]:
    return _pieces(t, value, axis.item(), [value.shape[axis.item()] // num_split] * num_split)


@lowering("SplitV", static=[2])
def split_v(t: Trace, value: Tensor, lengths: Tensor, axis: Array) -> list[Tensor]:
    given = t.sizes(lengths)
    left = value.shape[axis.item()] - total(size for size in given if size != -1)
    sizes = [left if size == -1 else size for size in given]
    pieces = _pieces(t, value, axis.item(), sizes)
    if value.rank != 2 or axis.item() % 2 == 0:
        return pieces
    return [columns_of(t, value, *x) for x in zip(itertools.accumulate(sizes, initial=0), sizes)]


@lowering("Unpack")
def unpack(t: Trace, value: Tensor, *, axis: int, num: int) -> list[Tensor]:
    t.assume_equal(value.shape[axis], num)
    return [t.along(value, axis, index) for index in range(num)]


@lowering("Slice")
def slice_(t: Trace, x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    starts = t.sizes(begin)
    bounds = zip(starts, t.sizes(size), x.shape, strict=True)
    return t.window(x, starts, [end - start if n == -1 else n for start, n, end in bounds])


def _key(t: Trace, rank: int, begin: Tensor, end: Tensor, step: Array, node: Node) -> list[Index]:
    """Without its ellipsis."""
    bounds: Any = t.sizes(begin), t.sizes(end), tuple(step.tolist())
    key = strided_key(node.attrs, *bounds)
    at, skipped = key.index(...), rank - (len(key) - key.count(None) - 1)
    if skipped < 0:
        raise InvalidInputs("there are more indices than axes")
    return [*key[:at], *[slice(None)] * skipped, *key[at + 1 :]]


@lowering("StridedSlice", static=[3])
def strided_slice(
    t: Trace, x: Tensor, begin: Tensor, end: Tensor, step: Array, *, node: Node
) -> Tensor:
    return t.index(x, *_key(t, x.rank, begin, end, step, node))


@lowering("StridedSliceGrad", static=[3])
def strided_slice_grad(
    t: Trace, shape: Tensor, begin: Tensor, end: Tensor, step: Array, dy: Tensor, *, node: Node
) -> Tensor:
    sizes = t.dimensions(shape)
    starts, steps, counts, sliced = t.resolve(sizes, _key(t, len(sizes), begin, end, step, node))
    inputs = [t.reshape(t.conform(dy, sliced), counts), t.constant(0, dy.dtype)]
    return t.apply(p.Pad(starts, steps), inputs, dy.dtype, sizes)


def margins(t: Trace, paddings: Tensor) -> list[tuple[Size, Size]]:
    """Before and after each axis."""
    flat = t.dimensions(paddings)
    return list(zip(flat[::2], flat[1::2], strict=True))


def padded(t: Trace, x: Tensor, margins: Sequence[Sizes], filler: Tensor | None = None) -> Tensor:
    shape = [size + total(pair) for size, pair in zip(x.shape, margins, strict=True)]
    primitive = p.Pad(tuple(before for before, _ in margins), (1,) * x.rank)
    return t.apply(primitive, [x, filler or t.constant(0, x.dtype)], x.dtype, shape)


@lowering("Pad", "PadV2")
def pad(t: Trace, x: Tensor, paddings: Tensor, filler: Tensor | None = None) -> Tensor:
    return padded(t, x, margins(t, paddings), filler)

"""Finds the distinct ids among many, and reduces the rows that share one."""

from __future__ import annotations

from typing import Literal

import numpy as np

from tfmini_core.dtypes import DType
from tfmini_core.ir import Node
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import Tensor
from tfmini_worker.compiler.ir.sizes import (
    Size,
    is_nonnegative,
    product,
)
from tfmini_worker.compiler.tracing.lowering import lowering
from tfmini_worker.compiler.tracing.lowerings.indexing import flat_positions, flatten
from tfmini_worker.compiler.tracing.scopes import Unsupported
from tfmini_worker.compiler.tracing.trace import Trace, unreshaped
from tfmini_worker.summation import RUN

COMBINERS: dict[str, p.Combiner] = {"Sum": "sum", "Prod": "product", "Min": "min", "Max": "max"}


def are_distinct(indices: Tensor) -> bool:
    """Whether `indices` are known to hold no number twice."""
    source = unreshaped(indices)
    made = source.producer
    is_first = made is not None and source is made.outputs[0]
    return made is not None and is_first and isinstance(made.primitive, p.Unique | p.Iota)


@lowering("Unique", accepts=lambda node: bool(node.attrs["T"].is_integer))
def unique(t: Trace, x: Tensor, *, out_idx: DType) -> list[Tensor]:
    if isinstance(x.size, int) and x.size >= 1 << 29:
        raise Unsupported("there are too many ids")
    t.assume_at_least((1 << 29) - 1, x.size)
    count = t.symbol()
    outputs = [Tensor(x.dtype, (count.size,)), Tensor(out_idx.numpy, x.shape)]
    t.add(p.Unique(), [x], outputs, [count])
    return outputs


@lowering("UniqueWithCounts", accepts=lambda node: bool(node.attrs["T"].is_integer))
def unique_with_counts(t: Trace, x: Tensor, *, out_idx: DType) -> list[Tensor]:
    values, places = unique(t, x, out_idx=out_idx)
    ones = t.full(x.shape, 1, places.dtype)
    return [values, places, reduce_segments(t, "sum", ones, places, values.size)]


@lowering(*(f"UnsortedSegment{name}" for name in COMBINERS))
def unsorted_segment(t: Trace, data: Tensor, ids: Tensor, count: Tensor, *, node: Node) -> Tensor:
    combiner = COMBINERS[node.op.removeprefix("UnsortedSegment")]
    return reduce_segments(t, combiner, data, ids, *t.dimensions(count))


@lowering("ScatterNd", accepts=lambda node: not node.attrs["bad_indices_policy"])
def scatter_nd(t: Trace, indices: Tensor, updates: Tensor, shape: Tensor) -> Tensor:
    if indices.rank < 2 or updates.dtype == bool:
        raise Unsupported("the indices are not a matrix, or the updates not numbers")
    sizes, (depth,) = t.dimensions(shape), t.fixed(indices.shape[-1:], "the length of an index")
    positions = flat_positions(t, indices, sizes[:depth])
    updates = t.conform(updates, (*positions.shape, *sizes[depth:]))
    return t.reshape(reduce_segments(t, "sum", updates, positions, product(sizes[:depth])), sizes)


def as_rows(t: Trace, data: Tensor, ids: Tensor) -> Tensor:
    """`data`, whose shape must start with that of `ids`, with a row for each id."""
    t.assume_same(data.shape[: ids.rank], ids.shape)
    return t.reshape(data, (ids.size, *data.shape[ids.rank :]))


def reduce_segments(
    t: Trace, combiner: p.Combiner | Literal["last"], data: Tensor, ids: Tensor, length: Size
) -> Tensor:
    """`length` rows, each the reduction of those with its id. Negative ids drop out."""
    if combiner == "product" and data.dtype == np.float32 and not is_nonnegative(RUN - ids.size):
        wide = reduce_segments(t, combiner, t.cast(data, np.float64), ids, length)
        return t.cast(wide, data.dtype)
    rows = as_rows(t, data, ids)
    width = product(rows.shape[1:])
    inputs = [flatten(t, ids), t.reshape(rows, (1, ids.size, width))]
    if looked_up := _looked_up(t, inputs[1]):
        inputs[1:] = looked_up
    primitive = p.SegmentReduce(combiner, has_sources=bool(looked_up))
    return t.reshape(
        t.apply(primitive, inputs, data.dtype, (1, length, width)), (length, *rows.shape[1:])
    )


def _looked_up(t: Trace, rows: Tensor) -> list[Tensor]:
    """The table and the indices that `rows` were gathered with, so that they need not be stored."""
    gathered = unreshaped(rows)
    made = gathered.producer
    if not (made and isinstance(made.primitive, p.Gather) and t.home(gathered) == t.here):
        return []
    table, indices = made.inputs
    if gathered.shape != (1, *rows.shape):
        return []
    made.can_fail = False  # its indices are checked where they are now used
    return [t.reshape(table, table.shape[1:]), flatten(t, indices)]


def weighted_sums(
    t: Trace, data: Tensor, sources: Tensor, weights: Tensor, targets: Tensor, length: Size
) -> Tensor:
    """In `[outer, rows, width]`, each weight carries its source row to its target row."""
    targets, sources, weights = t.alike(targets, sources, weights)
    shape = (data.shape[0], length, data.shape[2])
    primitive = p.SegmentReduce("sum", has_sources=True, has_weights=True)
    return t.apply(primitive, [targets, data, sources, weights], data.dtype, shape)

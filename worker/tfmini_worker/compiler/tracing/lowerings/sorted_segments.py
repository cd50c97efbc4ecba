"""Reductions of runs of rows, as `embedding_lookup_sparse` makes them, and their gradients."""

from __future__ import annotations

import numpy as np

from tfmini_core import dtypes
from tfmini_core.graph.ir import Node
from tfmini_worker.compiler.ir.program import IrTensor
from tfmini_worker.compiler.ir.sizes import Size
from tfmini_worker.compiler.tracing.lowering import lowering, on_floats
from tfmini_worker.compiler.tracing.lowerings.gathering import gather
from tfmini_worker.compiler.tracing.lowerings.indexing import (
    length_for,
    require_indices,
    require_sorted,
)
from tfmini_worker.compiler.tracing.lowerings.ranking import ascending
from tfmini_worker.compiler.tracing.lowerings.segments import COMBINERS, reduce_segments, unique
from tfmini_worker.compiler.tracing.trace import Tracer
from tfmini_worker.numerics.lanes import Emitter, Lanes

_SPARSE = ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN")


@lowering("SegmentSum", "SegmentProd")
def segment(t: Tracer, data: IrTensor, ids: IrTensor, *, node: Node) -> IrTensor:
    combiner = COMBINERS[node.schema.method]
    return reduce_segments(t, combiner, data, ids, _length(t, ids))


@lowering("SegmentMin", "SegmentMax")
def segment_extreme(t: Tracer, data: IrTensor, ids: IrTensor, *, node: Node) -> IrTensor:
    """An empty segment gives 0."""
    extremes = segment(t, data, ids, node=node)
    return t.map(lambda e, x, n: e.select(n > 0, x, 0), extremes, _counts(t, extremes, ids))


@lowering("SegmentMean", accepts=on_floats)
def segment_mean(t: Tracer, data: IrTensor, ids: IrTensor, *, node: Node) -> IrTensor:
    return _scaled(t, reduce_segments(t, "sum", data, ids, _length(t, ids)), ids, node)


@lowering(*_SPARSE, *(f"{name}WithNumSegments" for name in _SPARSE), accepts=on_floats)
def sparse_segment(
    t: Tracer,
    data: IrTensor,
    indices: IrTensor,
    ids: IrTensor,
    count: IrTensor | None = None,
    *,
    node: Node,
) -> IrTensor:
    rows = gather(t, data, t.conform(indices, ids.shape))
    return _scaled(t, reduce_segments(t, "sum", rows, ids, _length(t, ids, count)), ids, node)


@lowering(*(f"{name}Grad" for name in _SPARSE), accepts=on_floats)
def sparse_segment_gradient(
    t: Tracer,
    gradient: IrTensor,
    indices: IrTensor,
    ids: IrTensor,
    data_rows: IrTensor,
    *,
    node: Node,
) -> IrTensor:
    t.require(lambda e, index: index >= 0, indices)
    rows = gather(t, _scaled(t, gradient, ids, node), t.conform(ids, indices.shape))
    return reduce_segments(t, "sum", rows, indices, *t.dimensions(data_rows))


@lowering(*(f"{name}GradV2" for name in _SPARSE), accepts=on_floats)
def sparse_segment_row_gradients(
    t: Tracer,
    gradient: IrTensor,
    indices: IrTensor,
    ids: IrTensor,
    data_rows: IrTensor,
    *,
    node: Node,
) -> list[IrTensor]:
    """Only those of the rows that were used, and their numbers in order."""
    require_indices(t, indices, *t.dimensions(data_rows))
    distinct, places = unique(t, indices, out_idx=dtypes.int32)
    rows = gather(t, _scaled(t, gradient, ids, node), t.conform(ids, indices.shape))
    used, order = ascending(t, distinct)
    return [gather(t, reduce_segments(t, "sum", rows, places, distinct.size), order), used]


def _length(t: Tracer, ids: IrTensor, count: IrTensor | None = None) -> Size:
    """The number of segments, after a check of their ids."""
    t.require(lambda e, id: id >= 0, ids)
    require_sorted(t, ids)
    return length_for(t, ids) if count is None else t.dimensions(count)[0]


def _counts(t: Tracer, segments: IrTensor, ids: IrTensor) -> IrTensor:
    """Of each segment's rows, in a shape that broadcasts to the segments'."""
    counts = reduce_segments(t, "sum", t.full(ids.shape, 1, np.int64), ids, segments.shape[0])
    return t.reshape(counts, counts.shape + (1,) * (segments.rank - 1))


def _scaled(t: Tracer, segments: IrTensor, ids: IrTensor, node: Node) -> IrTensor:
    """Each segment's row, divided by its size for a Mean, and by the root of that for a SqrtN."""
    if node.schema.method == "Sum":
        return segments
    counts = t.cast(_counts(t, segments, ids), segments.dtype)
    return t.map(_divided, segments, counts, by_root=node.schema.method == "SqrtN")


def _divided(e: Emitter, x: Lanes, size: Lanes, *, by_root: bool) -> Lanes:
    size = e.select(size > 1, size, 1)
    return x / (e.call("sqrt", size) if by_root else size)

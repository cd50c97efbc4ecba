"""Sums and means of runs of rows, as `embedding_lookup_sparse` makes them, and their gradients."""

from __future__ import annotations

import numpy as np

from tfmini_core import dtypes
from tfmini_core.ir import Node
from tfmini_worker.compiler.lowering import lowering, on_floats
from tfmini_worker.compiler.lowerings.gathering import gather
from tfmini_worker.compiler.lowerings.indexing import require_indices
from tfmini_worker.compiler.lowerings.segments import as_length, reduce_segments
from tfmini_worker.compiler.tensors import Rows, Tensor
from tfmini_worker.compiler.trace import Refusal, Trace
from tfmini_worker.lanes import Emitter, Lanes

_SPARSE = ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN")
_SPARE_SEGMENTS = 4096  # room for empty ones; a run with more is redone by NumPy


@lowering("SegmentSum", "SegmentMean", accepts=on_floats)
def segment(t: Trace, data: Tensor, ids: Tensor, *, node: Node) -> Tensor:
    return _combined(t, data, ids, None, node)


@lowering(
    *_SPARSE, *(f"{name}WithNumSegments" for name in _SPARSE), accepts=on_floats, any_rows=True
)
def sparse_segment(
    t: Trace, data: Tensor, indices: Tensor, ids: Tensor, count: Tensor | None = None, *, node: Node
) -> Tensor:
    return _combined(t, gather(t, data, indices), ids, count, node)


@lowering(*(f"{name}Grad" for name in _SPARSE), accepts=on_floats, any_rows=True)
def sparse_segment_gradient(
    t: Trace, gradient: Tensor, indices: Tensor, ids: Tensor, data_rows: Tensor, *, node: Node
) -> Tensor:
    t.require(lambda e, index: index >= 0, indices)
    rows = gather(t, _scaled(t, gradient, ids, node), ids)
    return reduce_segments(t, "sum", rows, indices, as_length(t, data_rows))


def _combined(t: Trace, rows: Tensor, ids: Tensor, count: Tensor | None, node: Node) -> Tensor:
    if ids.rows or not ids.size:
        raise Refusal("there may be no ids")
    length: int | Rows
    if count is None:
        most = ids.size + _SPARE_SEGMENTS
        length = Rows(t.map(_length, ids.sliced(-1), dtype=np.int64, most=most), most)
    else:
        length = as_length(t, count)
    require_indices(t, ids, length.most if isinstance(length, Rows) else length)
    t.require(lambda e, id, next: id <= next, ids.sliced(slice(-1)), ids.sliced(slice(1, None)))
    return _scaled(t, reduce_segments(t, "sum", rows, ids, length), ids, node)


def _length(e: Emitter, last: Lanes, *, most: int) -> Lanes:
    wide = e.cast(last, dtypes.int64)
    return e.select((wide >= 0) & (wide < most), wide + 1, 0)


def _scaled(t: Trace, segments: Tensor, ids: Tensor, node: Node) -> Tensor:
    """Each segment's row, divided as the op's name says."""
    if "Sum" in node.op:
        return segments
    ones = t.full(ids.shape, 1, segments.dtype)
    sizes = reduce_segments(t, "sum", ones, ids, segments.length)
    column = t.reshape(sizes, sizes.shape + (1,) * (segments.rank - 1))
    return t.map(_divided, segments, column, by_root="SqrtN" in node.op)


def _divided(e: Emitter, x: Lanes, size: Lanes, *, by_root: bool) -> Lanes:
    size = e.select(size > 1, size, 1)
    return x / (e.call("sqrt", size) if by_root else size)

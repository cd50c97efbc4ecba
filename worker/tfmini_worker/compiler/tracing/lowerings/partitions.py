"""Deals rows out and merges them again, as a look-up in a sharded table does."""

from __future__ import annotations

import itertools

import numpy as np

from tfmini_worker.compiler.ir.program import IrTensor
from tfmini_worker.compiler.tracing.lowering import lowering
from tfmini_worker.compiler.tracing.lowerings.gathering import gather
from tfmini_worker.compiler.tracing.lowerings.indexing import (
    compact,
    flatten,
    length_for,
    require_indices,
)
from tfmini_worker.compiler.tracing.lowerings.segments import as_rows, reduce_segments
from tfmini_worker.compiler.tracing.scopes import Unsupported
from tfmini_worker.compiler.tracing.trace import Tracer

_MAX_PARTS = 64  # each takes a pass over the owners


@lowering("DynamicPartition")
def partition(
    t: Tracer, data: IrTensor, owners: IrTensor, *, num_partitions: int
) -> list[IrTensor]:
    if num_partitions > _MAX_PARTS:
        raise Unsupported(f"it has more than {_MAX_PARTS} parts")

    def deal() -> list[IrTensor]:
        require_indices(t, owners, num_partitions)
        numbers = (t.constant(number, owners.dtype) for number in range(num_partitions))
        return [compact(t, t.map(lambda e, x, y: x.eq(y), owners, each)) for each in numbers]

    # Parts by the same owners share their symbols, so that no guard is needed to use them together.
    rows = as_rows(t, data, owners)
    return [gather(t, rows, part) for part in t.memoized(("dealt", owners, num_partitions), deal)]


@lowering("DynamicStitch", "ParallelDynamicStitch")
def stitch(t: Tracer, indices: list[IrTensor], data: list[IrTensor]) -> IrTensor:
    places = t.concatenate([flatten(t, each) for each in indices], 0)
    rows = t.concatenate([as_rows(t, x, each) for x, each in zip(data, indices)], 0)
    if (known := places.known) is not None and {*known.tolist()} == {
        *range(known.max(initial=-1) + 1)
    }:
        last_uses = dict(zip(known.tolist(), itertools.count()))
        return gather(t, rows, t.constant([last_uses[i] for i in sorted(last_uses)], np.int32))
    t.require(lambda e, place: place >= 0, places)
    return reduce_segments(t, "last", rows, places, length_for(t, places))

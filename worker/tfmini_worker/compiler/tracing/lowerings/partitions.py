"""Deals rows out and merges them again, as a look-up in a sharded table does."""

from __future__ import annotations

import itertools

import numpy as np

from tfmini_worker.compiler.ir.program import Tensor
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
from tfmini_worker.compiler.tracing.trace import Trace

_MOST_PARTS = 64  # each takes a pass over the owners


@lowering("DynamicPartition")
def partition(t: Trace, data: Tensor, owners: Tensor, *, num_partitions: int) -> list[Tensor]:
    if num_partitions > _MOST_PARTS:
        raise Unsupported(f"it has more than {_MOST_PARTS} parts")

    def deal() -> list[Tensor]:
        require_indices(t, owners, num_partitions)
        numbers = (t.constant(number, owners.dtype) for number in range(num_partitions))
        return [compact(t, t.map(lambda e, x, y: x.eq(y), owners, each)) for each in numbers]

    # Parts by the same owners share their symbols, so that no guard is needed to use them together.
    rows = as_rows(t, data, owners)
    return [gather(t, rows, part) for part in t.shared(("dealt", owners, num_partitions), deal)]


@lowering("DynamicStitch", "ParallelDynamicStitch")
def stitch(t: Trace, indices: list[Tensor], data: list[Tensor]) -> Tensor:
    places = t.concatenate([flatten(t, each) for each in indices], 0)
    rows = t.concatenate([as_rows(t, x, each) for x, each in zip(data, indices)], 0)
    if (known := places.known) is not None and {*known.tolist()} == {
        *range(known.max(initial=-1) + 1)
    }:
        last_uses = dict(zip(known.tolist(), itertools.count()))
        return gather(t, rows, t.constant([last_uses[i] for i in sorted(last_uses)], np.int32))
    t.require(lambda e, place: place >= 0, places)
    return reduce_segments(t, "last", rows, places, length_for(t, places))

"""Picks rows out of a tensor or, in place, out of a variable."""

from __future__ import annotations

import math
from typing import NamedTuple

from tfmini_core.dtypes import Array
from tfmini_core.ops.array_gathering import gather_axes
from tfmini_worker.compiler.lowering import lowering
from tfmini_worker.compiler.lowerings.indexing import (
    Failure,
    flat_positions,
    is_below,
    load_index,
    prefetch_rows,
)
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.splitting import tasks_for, unravel
from tfmini_worker.compiler.native.values import Int, Value
from tfmini_worker.compiler.steps import Out
from tfmini_worker.compiler.tensors import Tensor
from tfmini_worker.compiler.trace import Refusal, Slot, Trace


class _Gather(NamedTuple):
    """`[batch, outer, rows, width]` at indices `[batch, picks]`. No size can be larger."""

    batch: int
    outer: int
    rows: int
    width: int
    picks: int
    picks_per_row: int  # of the indices, if their number is known only at run time


def gather(t: Trace, params: Tensor, indices: Tensor, axis: int = 0, batch_dims: int = 0) -> Tensor:
    """Fails the run if an index is out of range."""
    along, batch = gather_axes(params.shape, indices.shape, axis, batch_dims)
    if (params.rows or indices.rows) and along:
        raise Refusal("the number of rows is not known")
    before, after = params.shape[:along], params.shape[along + 1 :]
    result = t.empty(before + indices.shape[batch:] + after, params.dtype, indices.rows)
    if not indices.size:
        return t.full(result.shape, 0, params.dtype)
    if not (result.size and params.size):
        raise Refusal("there is nothing to gather from")
    outer, picks = math.prod(before[batch:]), math.prod(indices.shape[batch:])
    per_row = math.prod(indices.shape[1:]) if indices.rows else picks
    spec = _Gather(
        math.prod(before[:batch]), outer, params.shape[along], math.prod(after), picks, per_row
    )
    counts = (params.rows or spec.rows, indices.rows or 1)
    t.call(_emit_gather, spec, *counts, params, indices, Out(result), can_fail=True)
    return result


@lowering("GatherV2", static=[2], any_rows=True)
def gather_along(
    t: Trace, params: Tensor, indices: Tensor, axis: Array, *, batch_dims: int
) -> Tensor:
    return gather(t, params, indices, axis.item(), batch_dims)


@lowering("Gather", any_rows=True)
def gather_rows(t: Trace, params: Tensor, indices: Tensor) -> Tensor:
    return gather(t, params, indices)


@lowering("_Gather", static=[2], any_rows=True)
def gather_in_place(
    t: Trace, slot: Slot, indices: Tensor, axis: Array, *, batch_dims: int
) -> Tensor:
    slot.is_gathered = True
    return gather(t, t.read(slot), indices, axis.item(), batch_dims)


@lowering("GatherNd", accepts=lambda node: not node.attrs["bad_indices_policy"])
def gather_nd(t: Trace, params: Tensor, indices: Tensor) -> Tensor:
    addressed, row = params.shape[: indices.shape[-1]], params.shape[indices.shape[-1] :]
    rows = t.reshape(params, (math.prod(addressed), *row))
    return gather(t, rows, flat_positions(t, indices, addressed))


def _emit_gather(
    f: Builder,
    spec: _Gather,
    limit: Int,
    index_rows: Int,
    params: Value,
    indices: Value,
    result: Value,
) -> Value:
    failure, blocks = Failure(f), spec.batch * spec.outer
    total = index_rows * (blocks * spec.picks_per_row)
    is_shared = tasks_for(blocks * spec.picks * (4 + spec.width / 4)) > 1
    with f.parallel(total, is_shared) as place:
        batch, outer, pick = unravel(place, (spec.batch, spec.outer, spec.picks))
        table = params + (batch * spec.outer + outer) * (spec.rows * spec.width)
        own = indices + batch * spec.picks
        if blocks == 1:
            prefetch_rows(f, [table], spec.rows * spec.width, spec.width, own, pick, total)
        index = load_index(f, own, pick)
        inside, outside = f.either(is_below(f, index, limit))
        with inside:
            f.copy(result + place * spec.width, table + index * spec.width, spec.width)
        with outside:
            failure.set()
    return failure.get()

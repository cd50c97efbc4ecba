"""Picks rows out of a tensor or a variable, by index or by a mask."""

from __future__ import annotations

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.ops.array_gathering import gather_axes
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import Cell, Tensor
from tfmini_worker.compiler.ir.sizes import (
    product,
)
from tfmini_worker.compiler.tracing.lowering import lowering
from tfmini_worker.compiler.tracing.lowerings.indexing import compact, flat_positions, unravel
from tfmini_worker.compiler.tracing.trace import Trace


def gather(t: Trace, params: Tensor, indices: Tensor, axis: int = 0, batch_dims: int = 0) -> Tensor:
    """Fails the run if an index is out of range."""
    along, batch = gather_axes((None,) * params.rank, (None,) * indices.rank, axis, batch_dims)
    front = t.assume_same(params.shape[:batch], indices.shape[:batch])
    before, picks, after = (
        params.shape[batch:along],
        indices.shape[batch:],
        params.shape[along + 1 :],
    )
    blocks, outer, count, width = map(product, (front, before, picks, after))
    table = t.reshape(params, (blocks, outer, params.shape[along], width))
    inputs = [table, t.reshape(indices, (blocks, count))]
    rows = t.apply(p.Gather(), inputs, params.dtype, (blocks, outer, count, width))
    return t.reshape(rows, (*front, *before, *picks, *after))


@lowering("GatherV2", static=[2])
def gather_along(
    t: Trace, params: Tensor, indices: Tensor, axis: Array, *, batch_dims: int
) -> Tensor:
    return gather(t, params, indices, axis.item(), batch_dims)


@lowering("Gather")
def gather_rows(t: Trace, params: Tensor, indices: Tensor) -> Tensor:
    return gather(t, params, indices)


@lowering("_Gather", static=[2])
def gather_in_place(
    t: Trace, cell: Cell, indices: Tensor, axis: Array, *, batch_dims: int
) -> Tensor:
    cell.is_gathered = True
    return gather(t, t.read(cell), indices, axis.item(), batch_dims)


@lowering("GatherNd", accepts=lambda node: not node.attrs["bad_indices_policy"])
def gather_nd(t: Trace, params: Tensor, indices: Tensor) -> Tensor:
    (depth,) = t.fixed(indices.shape[-1:], "the length of an index")
    addressed, row = params.shape[:depth], params.shape[depth:]
    rows = t.reshape(params, (product(addressed), *row))
    return gather(t, rows, flat_positions(t, indices, addressed))


@lowering("Where")
def where(t: Trace, condition: Tensor) -> Tensor:
    positions = compact(t, t.cast(condition, bool))
    if not condition.rank:
        return t.full((*positions.shape, 0), 0, np.int64)
    return unravel(t, positions, condition.shape)

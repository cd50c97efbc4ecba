"""Picks rows out of a tensor or a variable, by index or by a mask."""

from __future__ import annotations

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.ops.array_gathering import gather_axes
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import Cell, IrTensor
from tfmini_worker.compiler.ir.sizes import product
from tfmini_worker.compiler.tracing.lowering import lowering
from tfmini_worker.compiler.tracing.lowerings.indexing import compact, flat_positions, unravel
from tfmini_worker.compiler.tracing.trace import Tracer


def gather(
    t: Tracer, params: IrTensor, indices: IrTensor, axis: int = 0, batch_dims: int = 0
) -> IrTensor:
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
    t: Tracer, params: IrTensor, indices: IrTensor, axis: Array, *, batch_dims: int
) -> IrTensor:
    return gather(t, params, indices, axis.item(), batch_dims)


@lowering("Gather")
def gather_rows(t: Tracer, params: IrTensor, indices: IrTensor) -> IrTensor:
    return gather(t, params, indices)


@lowering("_Gather", static=[2])
def gather_in_place(
    t: Tracer, cell: Cell, indices: IrTensor, axis: Array, *, batch_dims: int
) -> IrTensor:
    cell.is_gathered = True
    return gather(t, t.read(cell), indices, axis.item(), batch_dims)


@lowering("GatherNd", accepts=lambda node: not node.attrs["bad_indices_policy"])
def gather_nd(t: Tracer, params: IrTensor, indices: IrTensor) -> IrTensor:
    (depth,) = t.fixed(indices.shape[-1:], "the length of an index")
    addressed, row = params.shape[:depth], params.shape[depth:]
    rows = t.reshape(params, (product(addressed), *row))
    return gather(t, rows, flat_positions(t, indices, addressed))


@lowering("Where")
def where(t: Tracer, condition: IrTensor) -> IrTensor:
    positions = compact(t, t.cast(condition, bool))
    if not condition.rank:
        return t.full((*positions.shape, 0), 0, np.int64)
    return unravel(t, positions, condition.shape)

"""Writes rows into a new tensor, at the coordinates that a matrix of indices gives."""

from __future__ import annotations

from tfmini_core import dtypes
from tfmini_core.graph.ir import Node
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import IrTensor
from tfmini_worker.compiler.ir.sizes import Size, Sizes, product
from tfmini_worker.compiler.tracing.lowering import lowering
from tfmini_worker.compiler.tracing.lowerings.indexing import flat_positions
from tfmini_worker.compiler.tracing.lowerings.segments import EXTREMES, reduce_segments
from tfmini_worker.compiler.tracing.trace import Tracer


def _is_plain(node: Node) -> bool:
    is_arithmetic = node.op != "TensorScatterUpdate"
    has_policy = node.attrs["bad_indices_policy"]
    return not (has_policy or (is_arithmetic and node.attrs["T"] is dtypes.bool))


@lowering("ScatterNd", accepts=_is_plain)
def scatter_nd(t: Tracer, indices: IrTensor, updates: IrTensor, shape: IrTensor) -> IrTensor:
    sizes = t.dimensions(shape)
    return t.reshape(reduce_segments(t, "sum", *_addressed(t, sizes, indices, updates)), sizes)


@lowering("TensorScatterAdd", "TensorScatterSub", accepts=_is_plain)
def scatter_sums(
    t: Tracer, x: IrTensor, indices: IrTensor, updates: IrTensor, *, node: Node
) -> IrTensor:
    sums = t.reshape(reduce_segments(t, "sum", *_addressed(t, x.shape, indices, updates)), x.shape)
    return t.map(lambda e, x, y: x + y if node.op == "TensorScatterAdd" else x - y, x, sums)


@lowering("TensorScatterMin", "TensorScatterMax", accepts=_is_plain)
def scatter_extremes(
    t: Tracer, x: IrTensor, indices: IrTensor, updates: IrTensor, *, node: Node
) -> IrTensor:
    combiner: p.Combiner = "min" if node.op == "TensorScatterMin" else "max"
    extremes = reduce_segments(t, combiner, *_addressed(t, x.shape, indices, updates))
    return t.map(EXTREMES[combiner], x, t.reshape(extremes, x.shape))


@lowering("TensorScatterUpdate", accepts=_is_plain)
def scatter_update(t: Tracer, x: IrTensor, indices: IrTensor, updates: IrTensor) -> IrTensor:
    updates, positions, length = _addressed(t, x.shape, indices, updates)
    old = t.reshape(x, (length, *updates.shape[positions.rank :]))
    return t.reshape(overwritten(t, old, positions, updates), x.shape)


def overwritten(t: Tracer, old: IrTensor, positions: IrTensor, rows: IrTensor) -> IrTensor:
    """`old`, with the rows at `positions` replaced. The last of several for one position wins."""
    new, is_given = (
        reduce_segments(t, "last", x, positions, old.shape[0])
        for x in (rows, t.full(positions.shape, True, bool))
    )
    is_given = t.reshape(is_given, is_given.shape + (1,) * (old.rank - 1))
    return t.map(lambda e, *choice: e.select(*choice), is_given, new, old)


def _addressed(
    t: Tracer, shape: Sizes, indices: IrTensor, updates: IrTensor
) -> tuple[IrTensor, IrTensor, Size]:
    """The updates, the row that each goes to, and the number of rows."""
    if indices.rank == 1:
        indices = t.index(indices, slice(None), None)
    (depth,) = t.fixed(indices.shape[-1:], "the length of an index")
    positions = flat_positions(t, indices, shape[:depth])
    return t.conform(updates, (*positions.shape, *shape[depth:])), positions, product(shape[:depth])

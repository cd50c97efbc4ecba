"""The ops on sparse tensors that look-ups and products are built of."""

from __future__ import annotations

import operator

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.graph.ir import Node
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import IrTensor
from tfmini_worker.compiler.ir.sizes import Sizes, product
from tfmini_worker.compiler.tracing.lowering import lowering, on_floats
from tfmini_worker.compiler.tracing.lowerings.gathering import gather
from tfmini_worker.compiler.tracing.lowerings.indexing import (
    compact,
    flat_positions,
    require_sorted,
    unravel,
)
from tfmini_worker.compiler.tracing.lowerings.ranking import ascending
from tfmini_worker.compiler.tracing.lowerings.reductions import reduce
from tfmini_worker.compiler.tracing.lowerings.scattering import overwritten
from tfmini_worker.compiler.tracing.lowerings.segments import reduce_segments, weighted_sums
from tfmini_worker.compiler.tracing.lowerings.shaping import completed
from tfmini_worker.compiler.tracing.scopes import Unsupported
from tfmini_worker.compiler.tracing.trace import Tracer

_WITH_DENSE = {
    "SparseDenseCwiseAdd": operator.add,
    "SparseDenseCwiseMul": operator.mul,
    "SparseDenseCwiseDiv": operator.truediv,
}


def _positions(t: Tracer, indices: IrTensor, values: IrTensor, shape: Sizes) -> IrTensor:
    """Of the entries, which are checked."""
    return flat_positions(t, t.conform(indices, (*values.shape, len(shape))), shape)


def _collapsed_positions(t: Tracer, indices: IrTensor, values: IrTensor, shape: Sizes) -> IrTensor:
    """In a shape whose axes of size 1 stand for all the places along them."""
    is_kept = t.constant([size != 1 for size in shape], np.int64)
    cells = t.map(lambda e, index, is_kept: index * is_kept, indices, is_kept)
    return _positions(t, cells, values, shape)


@lowering("SparseTensorDenseMatMul", accepts=on_floats)
def sparse_matmul(
    t: Tracer,
    indices: IrTensor,
    values: IrTensor,
    shape: IrTensor,
    b: IrTensor,
    *,
    adjoint_a: bool,
    adjoint_b: bool,
) -> IrTensor:
    sizes, order = t.dimensions(shape), slice(None, None, -1 if adjoint_a else 1)
    _positions(t, indices, values, sizes)
    (height, inner), (rows, columns) = sizes[order], [t.along(indices, 1, i) for i in (0, 1)][order]
    b = t.transpose(b, (1, 0)) if adjoint_b else b
    t.assume_equal(inner, b.shape[0])
    return t.index(weighted_sums(t, t.index(b, None), columns, values, rows, height), 0)


@lowering("SparseToDense")
def to_dense(
    t: Tracer,
    indices: IrTensor,
    shape: IrTensor,
    values: IrTensor,
    default: IrTensor,
    *,
    node: Node,
) -> IrTensor:
    sizes = t.dimensions(shape)
    indices = indices if indices.rank == 2 else t.reshape(indices, (indices.size, 1))
    values = values if values.rank else t.broadcast(values, indices.shape[:1])
    positions = _positions(t, indices, values, sizes)
    if node.attrs["validate_indices"]:
        require_sorted(t, positions, is_strict=True)
    blank = t.broadcast(default, (product(sizes),))
    return t.reshape(overwritten(t, blank, positions, values), sizes)


@lowering("SparseTensorDenseAdd")
def dense_add(
    t: Tracer, indices: IrTensor, values: IrTensor, shape: IrTensor, b: IrTensor
) -> IrTensor:
    t.assume_same(t.dimensions(shape), b.shape)
    sums = reduce_segments(t, "sum", values, _positions(t, indices, values, b.shape), b.size)
    return t.map(lambda e, x, y: x + y, b, t.reshape(sums, b.shape))


@lowering(*_WITH_DENSE, accepts=on_floats)
def with_dense(
    t: Tracer, indices: IrTensor, values: IrTensor, shape: IrTensor, b: IrTensor, *, node: Node
) -> IrTensor:
    sizes, combine = t.dimensions(shape), _WITH_DENSE[node.op]
    _positions(t, indices, values, sizes)
    b = t.align(b, sizes)
    spread = (1,) * (len(sizes) - b.rank) + b.shape
    facing = gather(t, t.reshape(b, (b.size,)), _collapsed_positions(t, indices, values, spread))
    return t.map(lambda e, x, y: combine(x, y), values, facing)


@lowering("SparseReduceSum", static=[3])
def reduce_sum(
    t: Tracer, indices: IrTensor, values: IrTensor, shape: IrTensor, axes: Array, *, keep_dims: bool
) -> IrTensor:
    sizes = t.dimensions(shape)
    _positions(t, indices, values, sizes)
    reduced = {range(len(sizes))[axis] for axis in axes.flat}
    kept = tuple(1 if axis in reduced else size for axis, size in enumerate(sizes))
    cells = _collapsed_positions(t, indices, values, kept)
    sums = reduce_segments(t, "sum", values, cells, product(kept))
    return t.reshape(sums, [n for axis, n in enumerate(kept) if keep_dims or axis not in reduced])


@lowering("SparseReshape")
def sparse_reshape(
    t: Tracer, indices: IrTensor, shape: IrTensor, wanted: IrTensor
) -> list[IrTensor]:
    old = t.dimensions(shape)
    new = completed(t, old, t.sizes(wanted))
    if not new:
        raise Unsupported("the new shape is a scalar's")
    t.assume_equal(product(old), product(new))
    return [unravel(t, flat_positions(t, indices, old), new), t.from_sizes(new, np.int64)]


@lowering("SparseFillEmptyRows")
def fill_empty_rows(
    t: Tracer, indices: IrTensor, values: IrTensor, shape: IrTensor, default: IrTensor
) -> list[IrTensor]:
    height, *others = sizes = t.dimensions(shape)
    _positions(t, indices, values, sizes)
    indices = t.conform(indices, (*values.shape, len(sizes)))
    rows = t.along(indices, 1, 0)
    counts = reduce_segments(t, "sum", t.full(rows.shape, 1, np.int64), rows, height)
    is_empty = t.map(lambda e, count: count.eq(0), counts)
    empty_rows = compact(t, is_empty)

    def places_of(own_rows: IrTensor, ranks: IrTensor, other_counts: IrTensor) -> IrTensor:
        """Each entry moves down by as many of the other kind as lie in the rows above it."""
        above = t.apply(p.Scan("sum", 0, True, False), [other_counts], np.int64, (height,))
        return t.map(lambda e, x, y: x + y, ranks, gather(t, above, own_rows))

    kept = places_of(rows, _ranks(t, rows), t.cast(is_empty, np.int64))
    places = t.concatenate([kept, places_of(empty_rows, t.iota(empty_rows.size), counts)], 0)
    zeros = t.full((empty_rows.size, len(others)), 0, np.int64)
    fillers = t.concatenate([t.index(empty_rows, slice(None), None), zeros], 1)
    pairs = (indices, fillers), (values, t.broadcast(default, empty_rows.shape))
    filled = [reduce_segments(t, "last", t.concatenate(x, 0), places, places.size) for x in pairs]
    return [*filled, is_empty, kept]


def _ranks(t: Tracer, ids: IrTensor) -> IrTensor:
    """Where a stable sort puts each id. They are nearly always in order, and then none is made."""
    in_order = t.map(lambda e, a, b: a <= b, t.index(ids, slice(-1)), t.index(ids, slice(1, None)))
    is_sorted, places = reduce(t, in_order, [0], "all"), t.iota(ids.size)
    with t.provided(is_sorted, holds=False):
        ranks = reduce_segments(t, "last", places, ascending(t, ids)[1], ids.size)
    return t.choose(is_sorted, places, ranks)


@lowering("SparseFillEmptyRowsGrad", accepts=on_floats)
def fill_empty_rows_gradient(t: Tracer, places: IrTensor, g: IrTensor) -> list[IrTensor]:
    is_kept = reduce_segments(t, "last", t.full(places.shape, True, bool), places, g.size)
    of_fillers = t.map(lambda e, is_kept, g: e.select(is_kept, 0, g), is_kept, g)
    return [gather(t, g, places), reduce(t, of_fillers, [0])]

"""Changes some rows of variables in place, at a cost set by those rows alone."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from tfmini_core import dtypes
from tfmini_core.ir import Node
from tfmini_worker.compiler.lanes import LaneEmitter
from tfmini_worker.compiler.lowering import lowering
from tfmini_worker.compiler.lowerings.indexing import (
    flat_positions,
    load_index,
    prefetch_rows,
    require_indices,
)
from tfmini_worker.compiler.lowerings.segments import are_distinct, reduce_segments, unique
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.reduce import Kind, lanes_for
from tfmini_worker.compiler.native.splitting import tasks_for
from tfmini_worker.compiler.native.values import Int, Value
from tfmini_worker.compiler.steps import Out
from tfmini_worker.compiler.tensors import Tensor
from tfmini_worker.compiler.trace import Formula, Refusal, Slot, Trace

_COMBINERS: dict[str, Formula] = {
    "Update": lambda e, old, x: x,
    "Add": lambda e, old, x: old + x,
    "Sub": lambda e, old, x: old - x,
    "Mul": lambda e, old, x: old * x,
    "Div": lambda e, old, x: old / x,
    "Min": lambda e, old, x: e.select((x < old) | x.ne(x), x, old),
    "Max": lambda e, old, x: e.select((x > old) | x.ne(x), x, old),
}
# Merging nearly doubles the cost. So many float32 updates of one row lose up to about 5e-5.
_MOST_UNMERGED = 4096
_MERGERS: dict[str, Kind] = {"Add": "sum", "Sub": "sum", "Mul": "product", "Div": "product"}


class _Update(NamedTuple):
    formula: Formula
    keywords: tuple[tuple[str, Hashable], ...]
    tables: int
    row_inputs: int
    table_size: int
    width: int
    is_shared: bool


def update_rows(
    t: Trace,
    formula: Formula,
    storages: Sequence[Tensor],
    indices: Tensor,
    row_inputs: Sequence[Tensor],
    scalars: Sequence[Tensor],
    **keywords: Hashable,
) -> None:
    """Checks `indices`, and then for each in order replaces that row of every storage.

    `formula(e, *storage_lanes, *row_input_lanes, *scalar_lanes, **keywords)` gives the new lanes:
    a tuple, if there are several storages. A row input has one row for each index.
    """
    table = storages[0]
    if not table.rank or any(each.shape != table.shape for each in storages):
        raise Refusal("the variables are scalars, or differ in shape")
    shape = indices.shape + table.shape[1:]
    if any(x.shape != shape or x.rows is not indices.rows for x in row_inputs):
        raise Refusal("the updates may not have one row for each index")
    if any(x.size != 1 for x in scalars) or (indices.rows and indices.rank > 1):
        raise Refusal("a setting is not a scalar, or the indices are not a vector")
    require_indices(t, indices, table.shape[0])
    if not (indices.size and table.size):
        return
    width = math.prod(table.shape[1:])
    cycles = indices.size * len(storages) * (10 + width / 2)
    is_shared = are_distinct(t, indices) and tasks_for(cycles) > 1
    counts = (len(storages), len(row_inputs), table.size, width)
    update = _Update(formula, tuple(keywords.items()), *counts, is_shared)
    operands = (*map(Out, storages), *row_inputs, *scalars)
    t.call(_emit_update, update, indices.rows or indices.size, indices, *operands)


def _emit_update(f: Builder, update: _Update, size: Int, indices: Value, *operands: Value) -> None:
    tables, inputs = operands[: update.tables], operands[update.tables :]
    width, lanes = update.width, lanes_for(f, tables[0].type.element, update.width)
    scalars = [f.load(pointer) for pointer in inputs[update.row_inputs :]]
    with f.parallel(size, update.is_shared) as position:
        prefetch_rows(f, tables, update.table_size, width, indices, position, size)
        index = load_index(f, indices, position)
        for start, count in f.chunks(width, lanes):
            places = [table + (index * width + start) for table in tables]
            given = [each + (position * width + start) for each in inputs[: update.row_inputs]]
            values = [f.load(pointer, lanes, count) for pointer in places + given]
            values += [f.splat(scalar, lanes) for scalar in scalars]
            made = update.formula(LaneEmitter(f, lanes, count), *values, **dict(update.keywords))
            for value, place in zip(
                made if isinstance(made, tuple) else [made], places, strict=True
            ):
                f.store(value, place, count)


def _is_supported(node: Node) -> bool:
    """Dividing integers has checks of its own."""
    return node.op != "ScatterDiv" or bool(node.attrs["T"].is_floating)


@lowering(*(f"Scatter{name}" for name in _COMBINERS), accepts=_is_supported, any_rows=True)
def scatter(t: Trace, slot: Slot, indices: Tensor, updates: Tensor, *, node: Node) -> None:
    _combine(t, node.op.removeprefix("Scatter"), t.update(slot), indices, updates)


@lowering(*(f"ScatterNd{name}" for name in _COMBINERS if name not in ("Mul", "Div")))
def scatter_nd(t: Trace, slot: Slot, indices: Tensor, updates: Tensor, *, node: Node) -> None:
    shape, depth = slot.storage.shape, indices.shape[-1]
    positions = flat_positions(t, indices, shape[:depth])
    table = t.reshape(t.update(slot), (math.prod(shape[:depth]), *shape[depth:]))
    _combine(t, node.op.removeprefix("ScatterNd"), table, positions, updates)


def _combine(t: Trace, how: str, table: Tensor, indices: Tensor, updates: Tensor) -> None:
    """Many updates of one row would lose digits in turn, so they are first made into one."""
    is_long = indices.size > _MOST_UNMERGED and not are_distinct(t, indices)
    if is_long and how in _MERGERS and table.dtype.kind == "f":
        updates = updates.broadcast(indices.shape + table.shape[1:])
        if indices.rank > 1:
            updates = t.reshape(updates, (indices.size, *table.shape[1:]))
            indices = t.reshape(indices, (indices.size,))
        indices, places = unique(t, indices, out_idx=dtypes.int32)
        updates = reduce_segments(t, _MERGERS[how], updates, places, indices.length)
    rows, scalars = ([updates], []) if updates.rank else ([], [updates])
    update_rows(t, _COMBINERS[how], [table], indices, rows, scalars)

"""Finds the distinct ids among many, and reduces the rows that share one."""

from __future__ import annotations

import math

import numpy as np

from tfmini_core.dtypes import DType
from tfmini_core.ir import Node
from tfmini_worker.compiler.lowering import lowering
from tfmini_worker.compiler.lowerings.indexing import Failure, flat_positions, load_index
from tfmini_worker.compiler.lowerings.reductions import cast
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.carries import carrying
from tfmini_worker.compiler.native.reduce import Kind, combine, identity, lanes_for
from tfmini_worker.compiler.native.splitting import cores, tasks_for
from tfmini_worker.compiler.native.types import I32, I64, U64, Type
from tfmini_worker.compiler.native.values import Int, Value
from tfmini_worker.compiler.steps import Out
from tfmini_worker.compiler.tensors import Rows, Tensor
from tfmini_worker.compiler.trace import Refusal, Trace
from tfmini_worker.summation import RUN

SEGMENT_KINDS: dict[str, Kind] = {"Sum": "sum", "Prod": "product", "Min": "min", "Max": "max"}
_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # as a multiplier, it spreads ids over the high bits
_SHARED_WIDTH = 64  # for narrower rows, reading every id on every thread costs more than it gains


def are_distinct(t: Trace, indices: Tensor) -> bool:
    """Whether `indices` are known to hold no number twice."""
    return ("distinct", indices) in t.memo


@lowering("Unique", accepts=lambda node: bool(node.attrs["T"].is_integer), any_rows=True)
def unique(t: Trace, x: Tensor, *, out_idx: DType) -> list[Tensor]:
    if not 0 < x.size < 1 << 29:
        raise Refusal("there are no ids, or too many")
    rows = Rows(t.empty((), np.int64), x.size)
    values, places = t.empty(x.shape, x.dtype, rows), t.empty(x.shape, out_idx.numpy, x.rows)
    bits = (2 * x.size).bit_length()
    outputs = (Out(values), Out(places), Out(rows.cell), t.workspace(I32.size << bits))
    t.call(_emit_unique, bits, x.length, x, *outputs)
    t.memo["distinct", values] = True
    return [values, places]


def _emit_unique(
    f: Builder,
    bits: int,
    size: Int,
    ids: Value,
    values: Value,
    places: Value,
    count: Value,
    workspace: Value,
) -> None:
    """An open hash table, at most half full, of one more than each id's place in `values`."""
    table, found = f.cast(workspace, I32.pointer), f.variable(0)
    f.clear(table, 1 << bits)
    with f.loop(0, size) as position:
        id = f.load(ids + position)
        slot = f.variable(f.cast(id, U64) * _GOLDEN_RATIO >> 64 - bits)
        with f.forever() as leave:
            # No branch asks whether the id is new, as that is what a processor cannot guess.
            f.store(id, values + found.get())
            entry = f.cast(f.load(table + slot.get()), I64)
            place = f.select(entry.eq(0), found.get(), entry - 1)
            leave.when(f.load(values + place).eq(id))
            slot.set(slot.get() + 1 & (1 << bits) - 1)
        f.store(f.cast(place + 1, I32), table + slot.get())
        f.store(f.cast(place, places.type.element), places + position)
        found.set(f.max(place + 1, found.get()))
    f.store(found.get(), count)


@lowering(*(f"UnsortedSegment{name}" for name in SEGMENT_KINDS), any_rows=True)
def unsorted_segment(t: Trace, data: Tensor, ids: Tensor, count: Tensor, *, node: Node) -> Tensor:
    kind = SEGMENT_KINDS[node.op.removeprefix("UnsortedSegment")]
    return reduce_segments(t, kind, data, ids, as_length(t, count))


def as_length(t: Trace, count: Tensor) -> int | Rows:
    """A number of rows that is known, or that is the length of some other tensor."""
    length = count.buffer.sizes.get(count.offset) if count.known is None else None
    return int(t.need(count)) if length is None else length


@lowering("ScatterNd", static=[2], accepts=lambda node: not node.attrs["bad_indices_policy"])
def scatter_nd(
    t: Trace, indices: Tensor, updates: Tensor, _shape: object, *, out: tuple[int, ...]
) -> Tensor:
    if indices.rank < 2 or updates.dtype == bool:
        raise Refusal("the indices are not a matrix, or the updates not numbers")
    addressed = out[: indices.shape[-1]]
    positions = flat_positions(t, indices, addressed)
    t.require(lambda e, position: position >= 0, positions)
    return t.reshape(reduce_segments(t, "sum", updates, positions, math.prod(addressed)), out)


def reduce_segments(t: Trace, kind: Kind, data: Tensor, ids: Tensor, length: int | Rows) -> Tensor:
    """`length` rows, each the reduction of those with its id. Negative ids drop out."""
    if data.rows is not ids.rows or (ids.rows and ids.rank > 1):
        raise Refusal("the data and the ids may differ in their number of rows")
    if kind == "product" and data.dtype == np.float32 and ids.size > RUN:
        return cast(t, reduce_segments(t, kind, cast(t, data, np.float64), ids, length), data.dtype)
    rows, row = length if isinstance(length, Rows) else None, data.shape[ids.rank :]
    result = t.empty((length.most if isinstance(length, Rows) else length, *row), data.dtype, rows)
    if not (data.size and result.size):
        raise Refusal("the data or the result is empty")
    width = math.prod(row)
    is_shared = width >= _SHARED_WIDTH and tasks_for((data.size + result.size) / 4) > 1
    sizes = (cores() if is_shared else 1, width, ids.rows or ids.size, length)
    carries = carries_for(t, result, ids.size) if kind == "sum" else None
    t.call(_emit_segments, kind, *sizes, data, ids, Out(result), carries, can_fail=True)
    return result


def carries_for(t: Trace, sums: Tensor, terms: int) -> Out | None:
    """The workspace of `Carries`, if adding so many rows into those of `sums` needs one."""
    if terms <= RUN or sums.dtype.kind != "f":
        return None
    return t.workspace(sums.shape[0] * I64.size + sums.size * sums.dtype.itemsize)


def _emit_segments(
    f: Builder,
    kind: Kind,
    tasks: int,
    width: int,
    size: Int,
    length: Int,
    data: Value,
    ids: Value,
    result: Value,
    workspace: Value | None,
) -> Value:
    """Each task reads all the ids, and takes the rows that belong to its range of segments."""
    element, failure = data.type.element, Failure(f)
    lanes = lanes_for(f, element, width)
    with f.parallel(tasks) as task:
        first, end = task * length // tasks, (task + 1) * length // tasks
        neutral = f.const(element.vector(lanes_for(f, element, 64)), _empty_segment(kind, element))
        for start, count in f.chunks((end - first) * width, neutral.type.lanes):
            f.store(neutral, result + first * width + start, count)
        with (
            carrying(f, result, length, width, workspace, (first, end)) as note_term,
            f.loop(0, size) as position,
        ):
            id = load_index(f, ids, position)
            with f.when(id >= length):
                failure.set()
            with f.when((id >= first) & (id < end)):
                for start, count in f.chunks(width, lanes):
                    total = result + (id * width + start)
                    x = f.load(data + (position * width + start), lanes, count)
                    f.store(combine(f, kind, f.load(total, lanes, count), x), total, count)
                note_term(id)
    return failure.get()


def _empty_segment(kind: Kind, element: Type) -> float:
    """As in TensorFlow, the finite number nearest to the identity."""
    neutral = identity(kind, element)
    if not element.is_float or math.isfinite(neutral):
        return neutral
    return math.copysign(float(np.finfo(f"float{element.bits}").max), neutral)

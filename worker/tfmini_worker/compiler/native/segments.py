"""Reduces the rows that share an id: segment ops, stitches, sparse products and resizing.

Both ways to do it take a segment's terms in their order. Narrow rows are scattered: each term is
added to its row of the result in memory. Otherwise it pays to sort the terms by id first, after
which threads can share the segments, and each total stays in registers until it is complete.
"""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from tfmini_worker.compiler.native.builder import Builder, Workspace
from tfmini_worker.compiler.native.compensation import carrying, summing_loop
from tfmini_worker.compiler.native.indexing import any_outside, load_index, prefetch_rows
from tfmini_worker.compiler.native.reduce import Kind, combine, identity, lanes_for
from tfmini_worker.compiler.native.splitting import should_parallelize, unravel
from tfmini_worker.compiler.native.types import I64, Type
from tfmini_worker.compiler.native.values import Int, Value, ceil_div, greatest, least, product
from tfmini_worker.compiler.native.vector_spans import ACCUMULATORS, is_at_most
from tfmini_worker.numerics.summation import BLOCK_TERMS

SegmentKind: TypeAlias = Kind | Literal["last"]

# From these widths on, sorting pays. It costs more where it gives up reading the data in order.
_SORTED_WIDTH, _SORTED_WIDTH_WITH_SOURCES = 64, 32
_TASK_ELEMENTS = 1024  # of the result: enough to hide the divisions that find a task's place


@dataclass(frozen=True)
class _Terms:
    """`count` rows of `data`, which is `[outer, data_rows, width]`."""

    kind: SegmentKind
    outer: Int
    count: Int
    width: Int
    data: Value
    data_rows: Int
    sources: Value | None
    weights: Value | None

    @property
    def element(self) -> Type:
        return self.data.type.element

    @property
    def needs_carries(self) -> bool:
        return (
            self.kind == "sum" and self.element.is_float and not is_at_most(self.count, BLOCK_TERMS)
        )

    @property
    def empty(self) -> float:
        """The value of a segment with no terms."""
        return 0 if self.kind == "last" else identity(self.kind, self.element)

    def source(self, f: Builder, term: Value) -> Value:
        return term if self.sources is None else load_index(f, self.sources, term)

    def weight(self, f: Builder, term: Value) -> Value | None:
        return None if self.weights is None else f.cast(f.load(self.weights + term), self.element)

    def step(self, f: Builder, total: Value, x: Value, weight: Value | None) -> Value:
        if weight is not None:
            return f.fma(x, weight, total)
        return x if self.kind == "last" else combine(f, self.kind, total, x)


def emit_segments(
    f: Builder,
    kind: SegmentKind,
    outer: Int,
    terms: Int,
    width: Int,
    length: Int,
    ids: Value,
    data: Value,
    result: Value,
    workspace: Workspace,
    data_rows: Int | None = None,
    sources: Value | None = None,
    weights: Value | None = None,
) -> Value:
    """Reduces row t of `data`, `[outer, terms, width]`, into row `ids[t]` of the result.

    The result is `[outer, length, width]`, and a term with a negative id drops out. Of the kind
    "last", the last term wins, and a row with none is 0. With `sources`, `data` has `data_rows`
    rows, and term t is row `sources[t]`. With `weights`, term t of a sum is scaled by `weights[t]`.

    Returns whether an id is too great or a source is out of range, and then writes nothing.
    """
    element = data.type.element
    if (sources is None) != (data_rows is None):
        raise ValueError("`sources` and `data_rows` go together")
    if weights is not None and not (kind == "sum" and element.is_float):
        raise ValueError(f"`weights` are for a sum of floats, not for a {kind} of {element}")
    height = terms if data_rows is None else data_rows
    given = _Terms(kind, outer, terms, width, data, height, sources, weights)
    failed = any_outside(f, ids, terms, length, allow_negative=True)
    if sources is not None:
        failed |= any_outside(f, sources, terms, height)
    sorted_width = _SORTED_WIDTH if sources is None else _SORTED_WIDTH_WITH_SOURCES
    is_narrow = outer == 1 and is_at_most(width, sorted_width - 1)
    emit = _scatter if is_narrow else _collect
    with f.when(~failed & (outer * length * width > 0)):
        emit(f, given, ids, length, result, workspace)
    return failed


def _scatter(
    f: Builder, terms: _Terms, ids: Value, length: Int, result: Value, workspace: Workspace
) -> None:
    width, size = terms.width, length * terms.width
    empty = f.const(terms.element.vector(lanes_for(f, terms.element, size)), terms.empty)
    for start, count in f.chunks(size, empty.type.lanes):
        f.store(empty, result + start, count)
    lanes = lanes_for(f, terms.element, width)
    carries = carrying(f, result, length, width, terms.count, workspace)
    with (
        carries if terms.needs_carries else nullcontext(lambda row: None) as note_term,
        f.loop(0, terms.count) as term,
    ):
        id = load_index(f, ids, term)
        with f.when(id >= 0):
            row, weight = terms.data + terms.source(f, term) * width, terms.weight(f, term)
            for start, count in f.chunks(width, lanes):
                total, x = result + (id * width + start), f.load(row + start, lanes, count)
                f.store(terms.step(f, f.load(total, lanes, count), x, weight), total, count)
            note_term(id)


def _collect(
    f: Builder, terms: _Terms, ids: Value, length: Int, result: Value, workspace: Workspace
) -> None:
    outer, width = terms.outer, terms.width
    starts, terms = _sorted_by_id(f, terms, ids, length, workspace)
    piece = ceil_div(_TASK_ELEMENTS, greatest(width, 1))
    grid = (outer, ceil_div(length, piece))
    cycles = outer * (terms.count + length) * (16 + width) // 4
    lanes = lanes_for(f, terms.element, width)
    with f.parallel(product(grid), should_parallelize(cycles)) as task:
        layer, part = unravel(task, grid)
        table = terms.data + layer * terms.data_rows * width
        with f.loop(part * piece, least((part + 1) * piece, length)) as segment:
            span = f.load(starts + segment), f.load(starts + segment + 1)
            row = result + (layer * length + segment) * width
            for left, columns in f.chunks(width, ACCUMULATORS * lanes):
                if isinstance(columns, int):
                    _reduce_span(f, terms, span, table + left, columns, row + left)
                else:
                    for skip, count in f.chunks(columns, lanes):
                        _reduce_span(f, terms, span, table + left + skip, count, row + left + skip)


def _reduce_span(
    f: Builder, terms: _Terms, span: tuple[Value, Value], table: Value, columns: Int, row: Value
) -> None:
    """Reduces some `columns` of a span of terms. A run-time number of them must fit a vector."""
    lanes = lanes_for(f, terms.element, terms.width)
    skips = range(0, columns if isinstance(columns, int) else lanes, lanes)
    totals = [f.variable(f.const(terms.element.vector(lanes), terms.empty)) for _ in skips]
    with summing_loop(f, totals if terms.needs_carries else [], *span) as term:
        if terms.outer == 1 and terms.sources is not None:
            prefetch_rows(
                f, [table], terms.data_rows, terms.width, terms.sources, term, terms.count
            )
        first, weight = table + terms.source(f, term) * terms.width, terms.weight(f, term)
        for skip, total in zip(skips, totals):
            x = f.load(first + skip, lanes, columns - skip)
            total.set(terms.step(f, total.get(), x, weight))
    for skip, total in zip(skips, totals):
        f.store(total.get(), row + skip, columns - skip)


def _sorted_by_id(
    f: Builder, terms: _Terms, ids: Value, length: Int, workspace: Workspace
) -> tuple[Value, _Terms]:
    """A counting sort. Segment i has the sorted terms from `starts[i]` to `starts[i + 1]`."""
    starts, sources = workspace(I64, length + 2), workspace(I64, terms.count)
    weights = None if terms.weights is None else workspace(terms.element, terms.count)
    f.clear(starts, length + 2)

    def bucket(term: Value) -> Value:
        return starts + (f.max(load_index(f, ids, term), -1) + 1)  # the first is for the dropped

    with f.loop(0, terms.count) as term:
        count = bucket(term) + 1
        f.store(f.load(count) + 1, count)
    so_far = f.variable(0)
    with f.loop(1, length + 1) as index:
        so_far.set(so_far.get() + f.load(starts + index))
        f.store(so_far.get(), starts + index)
    # Filling a bucket moves its entry from its own start to that of the next one.
    with f.loop(0, terms.count) as term:
        cursor = bucket(term)
        place = f.load(cursor)
        f.store(place + 1, cursor)
        f.store(terms.source(f, term), sources + place)
        if weights is not None and (weight := terms.weight(f, term)) is not None:
            f.store(weight, weights + place)
    return starts, replace(terms, sources=sources, weights=weights)

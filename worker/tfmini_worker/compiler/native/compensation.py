"""Compensated summation, which keeps totals accurate for any number of terms.

After each block of terms, a total is added to a second one, its carry, and keeps only the rounding
error of that addition. Most sums have a single block, and never pay for this.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tfmini_worker.compiler.native.builder import Builder, LocalVariable, Workspace
from tfmini_worker.compiler.native.reduce import lanes_for
from tfmini_worker.compiler.native.types import I64
from tfmini_worker.compiler.native.values import Int, Value, choose, least
from tfmini_worker.compiler.native.vector_spans import is_at_most
from tfmini_worker.numerics.summation import BLOCK_TERMS


def _carried(f: Builder, carry: Value, total: Value) -> tuple[Value, Value]:
    """The new carry, and what is left of the total."""
    moved = carry + total
    return moved, f.select(f.intrinsic("fabs", moved) < math.inf, total - (moved - carry), 0)


@contextmanager
def summing_loop(
    f: Builder, totals: Sequence[LocalVariable], start: Int, stop: Int, step: int = 1
) -> Iterator[Value]:
    """`f.loop`, for a block that adds one term to each of the floats `totals`."""
    run = BLOCK_TERMS * step
    if not totals or is_at_most(stop, run):
        with f.loop(start, stop, step) as index:
            yield index
        return
    carries = [f.variable(f.const(total.type, 0)) for total in totals]
    first = f.variable(start)
    with f.forever() as leave:
        end = least(first.get() + run, stop)
        with f.loop(first.get(), end, step) as index:
            yield index
        leave.when(end >= stop)
        first.set(end)
        for carry, total in zip(carries, totals):
            moved, left = _carried(f, carry.get(), total.get())
            carry.set(moved)
            total.set(left)
    for carry, total in zip(carries, totals):
        total.set(total.get() + carry.get())


@contextmanager
def carrying(
    f: Builder, table: Value, rows: Int, width: Int, terms: Int, workspace: Workspace
) -> Iterator[Callable[[Value], None]]:
    """Wraps code that adds `terms` rows into the floats of a table `[rows, width]`.

    Yields a function to call with each row that was added to. A row with few terms costs only the
    upkeep of a counter.
    """
    if is_at_most(terms, BLOCK_TERMS):
        yield lambda row: None
        return
    element, is_long = table.type.element, terms > BLOCK_TERMS
    tracked = choose(is_long, rows, 0)
    counts, carries = workspace(I64, tracked), workspace(element, tracked * width)
    lanes = lanes_for(f, element, width)

    def vectors(row: Value) -> Iterator[tuple[Value, Int, Value, Value]]:
        for start, used in f.chunks(width, lanes):
            at = row * width + start
            yield at, used, f.load(table + at, lanes, used), f.load(carries + at, lanes, used)

    def note_term(row: Value) -> None:
        with f.when(is_long):
            count = f.load(counts + row) + 1
            f.store(count, counts + row)
            with f.when((count % BLOCK_TERMS).eq(0)):
                for at, used, total, stored in vectors(row):
                    # Nothing is stored before the first run.
                    moved, left = _carried(f, f.select(count > BLOCK_TERMS, stored, 0), total)
                    f.store(moved, carries + at, used)
                    f.store(left, table + at, used)

    f.clear(counts, tracked)
    yield note_term
    with f.loop(0, tracked) as row, f.when(f.load(counts + row) >= BLOCK_TERMS):
        for at, used, total, carry in vectors(row):
            f.store(total + carry, table + at, used)

"""Keeps the rows of a table accurate while any number of terms are added to them.

After each run of terms, a row's total is carried to a second table, and leaves behind only what
rounding took from it there. Most rows never get so far, and cost only their count.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.reduce import lanes_for
from tfmini_worker.compiler.native.types import I64
from tfmini_worker.compiler.native.values import Int, Value
from tfmini_worker.summation import RUN


@contextmanager
def carrying(
    f: Builder, table: Value, rows: Int, width: int, workspace: Value | None, own: tuple[Int, Int]
) -> Iterator[Callable[[Value], None]]:
    """Gives a function to call with each row that the block adds to, which is in the range `own`.

    `workspace` holds an int64 for each row, and then the second table. With none, nothing is done.
    """
    if workspace is None:
        yield lambda row: None
        return
    counts, lanes = f.cast(workspace, I64.pointer), lanes_for(f, table.type.element, width)
    carries = f.cast(counts + rows, table.type)

    def vectors(row: Value) -> Iterator[tuple[Value, Int, Value, Value]]:
        for start, used in f.chunks(width, lanes):
            at = row * width + start
            yield at, used, f.load(table + at, lanes, used), f.load(carries + at, lanes, used)

    def note_term(row: Value) -> None:
        count = f.load(counts + row) + 1
        f.store(count, counts + row)
        with f.when((count % RUN).eq(0)):
            for at, used, total, stored in vectors(row):
                carry = f.select(count > RUN, stored, 0)  # nothing is stored before the first run
                moved = carry + total
                lost = f.select(f.intrinsic("fabs", moved) < math.inf, total - (moved - carry), 0)
                f.store(moved, carries + at, used)
                f.store(lost, table + at, used)

    f.clear(counts + own[0], own[1] - own[0])
    yield note_term
    with f.loop(*own) as row, f.when(f.load(counts + row) >= RUN):
        for at, used, total, carry in vectors(row):
            f.store(total + carry, table + at, used)

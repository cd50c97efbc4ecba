"""Lets a caller change the results of a heavy kernel while they are still in the cache."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.target import LINE_BYTES
from tfmini_worker.compiler.native.values import Int, Value


@dataclass(frozen=True)
class Position:
    """Where a vector of results belongs in the output, seen as rows of its last dimension."""

    row: Int
    column: Int
    offset: Int  # from the start of the output, in elements
    count: Int  # how many lanes hold results; they never span two rows


Epilogue: TypeAlias = Callable[[Value, Position], "Value | None"]
"""Emits code for one vector of results, and returns what to store in the output, or None if it
has stored all it wants. That code runs once for each result, on any thread, and may read what the
output held before the kernel began.
"""


@dataclass(frozen=True)
class Prefetching:
    """An epilogue that can ask early for the memory that it will touch at a row and column.

    A product then fetches it while the multipliers are busy, instead of waiting for it after.
    """

    epilogue: Epilogue
    prefetch: Callable[[Int, Int], None]

    def __call__(self, results: Value, at: Position) -> Value | None:
        return self.epilogue(results, at)


@dataclass(frozen=True)
class KernelOutput:
    """An array with rows of `columns` elements, which is written through an epilogue."""

    pointer: Value
    columns: Int
    epilogue: Epilogue | None

    def write(self, f: Builder, results: Value, row: Int, column: Int, count: Int) -> None:
        """Writes the first `count` lanes of `results`."""
        at = Position(row, column, row * self.columns + column, count)
        final = results if self.epilogue is None else self.epilogue(results, at)
        if final is not None:
            f.store(final, self.pointer + at.offset, count)

    def prefetch(self, f: Builder, row: Int, rows: Int, column: Int, width: int) -> None:
        """Announces that a tile will be written soon."""
        if isinstance(self.epilogue, Prefetching):
            with f.loop(0, rows) as i:
                for skip in range(0, width, LINE_BYTES // self.pointer.type.element.size):
                    self.epilogue.prefetch(row + i, column + skip)

    def write_row(
        self, f: Builder, results: Value, row: Int, start: Int, stop: Int, lanes: int = 0
    ) -> None:
        """Writes columns `start` to `stop` from memory. Each is at a vector's or the row's edge."""
        lanes = lanes or f.target.lanes(results.type.element)
        whole = self.columns // lanes * lanes
        if whole != 0:
            with f.loop(start, f.min(stop, whole), lanes) as column:
                self.write(f, f.load(results + (column - start), lanes), row, column, lanes)
        if (rest := self.columns - whole) != 0:
            with f.when(stop > whole):
                self.write(f, f.load(results + (whole - start), lanes, rest), row, whole, rest)

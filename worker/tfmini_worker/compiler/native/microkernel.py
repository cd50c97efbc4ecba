"""The innermost loop of matrix products and convolutions: a tile of sums held in registers.

Each iteration multiplies one element of A for each row by one short row of B. A is read where it
lies, in any layout. Constant strides become address offsets; run-time ones become arguments.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass

from tfmini_worker.compiler.native.builder import Builder, LocalVariable
from tfmini_worker.compiler.native.outlining import as_dynamic, outlined
from tfmini_worker.compiler.native.splitting import specialize
from tfmini_worker.compiler.native.target import LINE_BYTES, Target
from tfmini_worker.compiler.native.types import Type
from tfmini_worker.compiler.native.values import Int, Value, ceil_div, round_up

MAX_ROWS = 12
STREAMED_ROWS = 8  # in each pass over a B that is read only once: the prefetcher follows no more


@dataclass(frozen=True)
class Tile:
    """`c[row, column] = sum(a[row] * b[column])`, as nested loops move `a` and `b`."""

    element: Type
    rows: Int
    columns: Int
    a_row_stride: Int
    c_row_stride: Int
    steps: tuple[tuple[Int, Int], ...]  # how far each loop moves a and b, outermost first
    b_is_padded: bool  # whether whole vectors may be read past the last column
    # Run-time `rows` and `columns` need a bound: there is code for each shape from 1 up to it.
    max_rows: int = 0
    max_columns: int = 0
    # Several tiles side by side cost one call. Their Bs lie `b_panel_stride` apart.
    panels: Int = 1
    b_panel_stride: Int = 0
    prefetches_b: bool = False  # `STREAMED_ROWS` iterations ahead


@dataclass(frozen=True)
class Panels:
    """`columns` cut into panels of the width of a tile; only the last may be narrower."""

    columns: Int
    width: int
    rows: int  # how many rows of that width fit in the registers

    @staticmethod
    def of(target: Target, element: Type, columns: Int, rows: int = MAX_ROWS) -> Panels:
        """The shape that keeps the multipliers busiest, given at most `rows` rows."""
        lanes, spare = target.lanes(element), target.registers - (1 if target.has_fma else 2)
        vectors = target.registers // 8
        if rows <= 3:
            vectors = min((spare - rows) // rows, 8)
            vectors = 1 << (vectors.bit_length() - 1)
        if isinstance(columns, int):
            vectors = min(vectors, ceil_div(max(columns, 1), lanes))
        if rows > 3:
            rows = min(rows, (spare - vectors) // vectors)
        return Panels(columns, vectors * lanes, rows)

    @property
    def count(self) -> Int:
        return ceil_div(self.columns, self.width)

    @property
    def padded(self) -> Int:
        return round_up(self.columns, self.width)

    @property
    def widths(self) -> list[int]:
        """Of columns that are known while the code is built."""
        assert isinstance(self.columns, int)
        return [min(self.width, self.columns), self.columns % self.width or self.width]

    def width_of(self, f: Builder, panel: Value) -> Value:
        return f.min(self.columns - panel * self.width, self.width)


def emit_tile(
    f: Builder, tile: Tile, a: Value, b: Value, c: Value, accumulate: Int, *counts: Int
) -> None:
    """Computes a tile, and adds it to `c` if `accumulate` is not 0. Each loop has a count."""
    a, b, c = (f.cast(pointer, tile.element.pointer) for pointer in (a, b, c))
    _tile(f, tile, a, b, c, as_dynamic(f, accumulate), tuple(as_dynamic(f, n) for n in counts))


@outlined
def _tile(
    f: Builder, tile: Tile, a: Value, b: Value, c: Value, accumulate: Value, counts: Sequence[Value]
) -> None:
    lanes = f.target.lanes(tile.element)
    all_vectors = range(1, tile.max_columns // lanes + 1)
    for rows in specialize(f, tile.rows, range(1, tile.max_rows + 1)):
        for vectors in specialize(f, ceil_div(tile.columns, lanes), all_vectors):
            last = (vectors - 1) * lanes
            widths: dict[int, Int] = dict.fromkeys(range(0, last, lanes), lanes)
            widths[last] = tile.columns - last
            with nullcontext(0) if tile.panels == 1 else f.loop(0, tile.panels) as panel:
                b_panel, c_panel = b + panel * tile.b_panel_stride, c + panel * tile.columns
                _sum(f, tile, rows, widths, a, b_panel, c_panel, accumulate, counts)
            f.ret()


def _sum(
    f: Builder,
    tile: Tile,
    rows: int,
    widths: dict[int, Int],
    a: Value,
    b: Value,
    c: Value,
    accumulate: Value,
    counts: Sequence[Value],
) -> None:
    """`widths` says how many columns the vector that starts at each column holds."""
    lanes = f.target.lanes(tile.element)
    zero = f.const(tile.element.vector(lanes), 0)
    sums = {(row, start): f.variable(zero) for row in range(rows) for start in widths}
    with ExitStack() as loops:
        for count, (a_step, b_step) in zip(counts, tile.steps, strict=True):
            index = loops.enter_context(f.loop(0, count))
            a, b = a + index * a_step, b + index * b_step
        _multiply(f, tile, widths, a, b, sums)
    c_rows = [c + row * tile.c_row_stride for row in range(rows)]
    with f.when(accumulate.ne(0)):  # last, as a long sum loses fewer digits when added in blocks
        for (row, start), total in sums.items():
            total.set(total.get() + f.load(c_rows[row] + start, lanes, widths[start]))
    for (row, start), total in sums.items():
        f.store(total.get(), c_rows[row] + start, widths[start])


def _multiply(
    f: Builder,
    tile: Tile,
    widths: dict[int, Int],
    a: Value,
    b: Value,
    sums: dict[tuple[int, int], LocalVariable],
) -> None:
    lanes = f.target.lanes(tile.element)

    @functools.cache
    def from_a(row: int) -> Value:
        return f.splat(f.load(a + row * tile.a_row_stride), lanes)

    @functools.cache
    def from_b(start: int) -> Value:
        if tile.prefetches_b and start * tile.element.size % LINE_BYTES == 0:
            f.prefetch(b + STREAMED_ROWS * tile.steps[-1][1] + start)
        return f.load(b + start, lanes, None if tile.b_is_padded else widths[start])

    # The shorter side stays in registers while the longer one passes through a single one.
    is_wide = len(widths) * len(widths) > len(sums)
    for row, start in sorted(sums, key=lambda key: key[::-1] if is_wide else key):
        total = sums[row, start]
        total.set(f.fma(from_a(row), from_b(start), total.get()))

"""The innermost loop of matrix products and convolutions: a tile of sums held in registers.

Each round multiplies one element of A for each row by one short row of B. A is read where it
lies, in any layout. Constant strides become address offsets; run-time ones become arguments.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace

from tfmini_worker.compiler.native.builder import Builder, Variable
from tfmini_worker.compiler.native.emitter import Kernel
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.types import I64, Type
from tfmini_worker.compiler.native.values import Int, Value, ceil_div, round_up

_MOST_ROWS = 12
_AN_ARGUMENT = -(1 << 63)  # stands for a run-time stride in the key of a cached kernel


@dataclass(frozen=True)
class Tile:
    """`c[row, column] = sum(a[row] * b[column])`, as nested loops move `a` and `b`."""

    element: Type
    rows: int
    columns: int
    a_row_stride: Int
    c_row_stride: Int
    steps: tuple[tuple[Int, Int], ...]  # how far each loop moves a and b, outermost first
    b_is_padded: bool  # whether whole vectors may be read past the last column

    def map_strides(self, change: Callable[[Int], Int]) -> Tile:
        return replace(
            self,
            a_row_stride=change(self.a_row_stride),
            c_row_stride=change(self.c_row_stride),
            steps=tuple((change(a_step), change(b_step)) for a_step, b_step in self.steps),
        )


@dataclass(frozen=True)
class Panels:
    """`columns` cut into panels of the width of a tile; only the last may be narrower."""

    columns: int
    width: int
    rows: int  # how many rows of that width fit in the registers

    @staticmethod
    def of(target: Target, element: Type, columns: int, rows: int = _MOST_ROWS) -> Panels:
        """The shape that keeps the multipliers busiest, given at most `rows` rows."""
        lanes, spare = target.lanes(element), target.registers - (1 if target.has_fma else 2)
        vectors = target.registers // 8
        if rows <= 3:
            vectors = min((spare - rows) // rows, 8)
            vectors = 1 << (vectors.bit_length() - 1)
        vectors = min(vectors, ceil_div(max(columns, 1), lanes))
        if rows > 3:
            rows = min(rows, (spare - vectors) // vectors)
        return Panels(columns, vectors * lanes, rows)

    @property
    def count(self) -> int:
        return ceil_div(self.columns, self.width)

    @property
    def padded(self) -> int:
        return round_up(self.columns, self.width)

    @property
    def widths(self) -> list[int]:
        return [min(self.width, self.columns), self.columns - (self.count - 1) * self.width]

    def width_of(self, f: Builder, panel: Value) -> Value:
        return f.min(self.columns - panel * self.width, self.width)


def multiply_cycles(target: Target, element: Type, products: int) -> float:
    """About how long one core takes for so many multiply-adds."""
    return products / (2 * target.lanes(element))


def emit_tile(
    f: Builder, tile: Tile, a: Value, b: Value, c: Value, accumulate: Int, *counts: Int
) -> None:
    """Computes a tile, and adds it to `c` if `accumulate` is not 0. Each loop has a count."""
    strides: list[Value] = []

    def as_key(stride: Int) -> int:
        if isinstance(stride, int):
            return stride
        strides.append(stride)
        return _AN_ARGUMENT

    key = tile.map_strides(as_key)
    f.call(tile_kernel(f.target, key, len(strides)), a, b, c, accumulate, *counts, *strides)


@functools.lru_cache(maxsize=512)
def tile_kernel(target: Target, tile: Tile, run_time_strides: int = 0) -> Kernel:
    """`kernel(a, b, c, accumulate, *counts, *strides)`, which `emit_tile` calls."""
    pointer = tile.element.pointer
    f = Builder([pointer] * 3 + [I64] * (1 + len(tile.steps) + run_time_strides), target=target)
    a, b, c, accumulate, *numbers = f.arguments
    counts, strides = numbers[: len(tile.steps)], iter(numbers[len(tile.steps) :])
    tile = tile.map_strides(lambda stride: next(strides) if stride == _AN_ARGUMENT else stride)
    lanes = target.lanes(tile.element)
    starts = range(0, tile.columns, lanes)
    zero = f.const(tile.element.vector(lanes), 0)
    sums = {(row, start): f.variable(zero) for row in range(tile.rows) for start in starts}
    with ExitStack() as loops:
        for count, (a_step, b_step) in zip(counts, tile.steps):
            index = loops.enter_context(f.loop(0, count))
            a, b = a + index * a_step, b + index * b_step
        _multiply(f, tile, a, b, sums)
    with f.when(accumulate.ne(0)):  # last, as a long sum loses fewer digits when added in blocks
        for (row, start), total in sums.items():
            earlier = f.load(c + (row * tile.c_row_stride + start), lanes, tile.columns - start)
            total.set(total.get() + earlier)
    for (row, start), total in sums.items():
        f.store(total.get(), c + (row * tile.c_row_stride + start), tile.columns - start)
    return f.finish()


def _multiply(
    f: Builder, tile: Tile, a: Value, b: Value, sums: dict[tuple[int, int], Variable]
) -> None:
    lanes = f.target.lanes(tile.element)

    @functools.cache
    def from_a(row: int) -> Value:
        return f.splat(f.load(a + row * tile.a_row_stride), lanes)

    @functools.cache
    def from_b(start: int) -> Value:
        return f.load(b + start, lanes, None if tile.b_is_padded else tile.columns - start)

    # The shorter side stays in registers while the longer one passes through a single one.
    is_wide = tile.rows * tile.rows < len(sums)
    for row, start in sorted(sums, key=lambda key: key[::-1] if is_wide else key):
        total = sums[row, start]
        total.set(f.fma(from_a(row), from_b(start), total.get()))

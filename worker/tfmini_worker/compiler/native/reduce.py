"""Reductions, running totals and positions of extremes, along the middle of three axes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.epilogue import Epilogue, Output
from tfmini_worker.compiler.native.splitting import Split, specialize, tasks_for, unravel
from tfmini_worker.compiler.native.types import F32, F64, I32, Type
from tfmini_worker.compiler.native.values import Int, Value, ceil_div
from tfmini_worker.summation import DOUBLE_RUN, RUN

Kind: TypeAlias = Literal["sum", "product", "max", "min", "all", "any"]

_VECTORS = 4  # independent totals, which hide the latency of combining
# A longer run is cut into slices, which threads can share and which lose fewer digits.
_MOST_DOWN, _MOST_ALONG = 256, 8192
# The most terms that any kernel should add one by one. In float32 they lose up to about 1e-5.
LONGEST_RUN = 1024


@dataclass(frozen=True)
class Axes:
    """An array `[outer, size, inner]` that is not empty."""

    outer: int
    size: int
    inner: int

    @property
    def slices(self) -> Split:
        return Split.at_most(self.size, _MOST_ALONG if self.inner == 1 else _MOST_DOWN)

    @property
    def result_columns(self) -> int:
        """The length of the rows in which `emit_reduce` writes."""
        return self.inner if self.inner > 1 else self.outer * self.slices.parts

    @property
    def is_worth_sharing(self) -> bool:
        return tasks_for(self.outer * self.size * self.inner / 4) > 1


def identity(kind: Kind, element: Type) -> float:
    """The result of reducing nothing."""
    if kind not in ("max", "min"):
        return int(kind in ("product", "all"))
    if element.is_float:
        return -math.inf if kind == "max" else math.inf
    lowest = -(1 << element.bits - 1) if element.kind == "int" else 0
    return lowest if kind == "max" else lowest + (1 << element.bits) - 1


def combine(f: Builder, kind: Kind, total: Value, x: Value) -> Value:
    """A NaN on either side gives NaN."""
    if kind in ("sum", "product"):
        return total + x if kind == "sum" else total * x
    if kind in ("all", "any"):
        return total & x if kind == "all" else total | x
    best = f.select(x > total if kind == "max" else x < total, x, total)
    return f.select(x.ne(x), x, best) if x.type.is_float else best


def reduce_run(
    f: Builder, kind: Kind, type: Type, size: int, term: Callable[[Int, int], Value]
) -> Value:
    """Reduces `size` numbers to a scalar. `term(start, count)` gives them, a vector at a time."""
    lanes, neutral = type.lanes, f.const(type, identity(kind, type.scalar))
    if size > _MOST_ALONG:
        total = f.variable(f.const(type.scalar, identity(kind, type.scalar)))
        for first, length in f.chunks(size, max(size // (64 * lanes) * lanes, _MOST_ALONG)):
            assert isinstance(length, int)
            part = reduce_run(f, kind, type, length, functools.partial(_shifted, term, first))
            total.set(combine(f, kind, total.get(), part))
        return total.get()
    totals = [f.variable(neutral) for _ in range(_VECTORS if size > 8 * lanes else 1)]
    for start, count in f.chunks(size, len(totals) * lanes):
        assert isinstance(count, int)
        for skip, total in zip(range(0, count, lanes), totals):
            used = min(count - skip, lanes)
            x = f.select(f.first_lanes(used, lanes), term(start + skip, used), neutral)
            total.set(combine(f, kind, total.get(), x))
    vector = totals[0].get()
    for total in totals[1:]:
        vector = combine(f, kind, vector, total.get())
    while half := vector.type.lanes // 2:
        halves = f.shuffle(vector, range(half)), f.shuffle(vector, range(half, 2 * half))
        vector = combine(f, kind, *halves)
    return vector


def _shifted(term: Callable[[Int, int], Value], first: Int, start: Int, count: int) -> Value:
    return term(first + start, count)


def lanes_for(f: Builder, element: Type, size: int) -> int:
    """A register's worth, or fewer if that covers `size`. Narrow types count as floats."""
    return min(f.target.lanes(element), f.target.lanes(F32), 1 << (size - 1).bit_length())


def emit_reduce(
    f: Builder, kind: Kind, axes: Axes, source: Value, result: Value, epilogue: Epilogue | None
) -> None:
    """Reduces each of `axes.slices`, which gives `[outer, slices, inner]`."""
    emit = _reduce_along if axes.inner == 1 else _reduce_down
    emit(f, kind, axes, source, Output(result, axes.result_columns, epilogue))


def _reduce_along(f: Builder, kind: Kind, axes: Axes, source: Value, output: Output) -> None:
    element, slices, runs = source.type.element, axes.slices, output.columns
    lanes = lanes_for(f, element, slices.longest)
    group = lanes_for(f, element, runs) if slices.longest <= _MOST_DOWN else 1

    def reduce_from(first: Value, size: int) -> Value:
        type = element.vector(lanes)
        return reduce_run(f, kind, type, size, lambda i, count: f.load(first + i, lanes, count))

    with f.parallel(ceil_div(runs, group), axes.is_worth_sharing) as task:
        results, wanted = f.scratch(element, group), f.min(runs - task * group, group)
        with f.loop(0, wanted) as index:
            outer, part = unravel(task * group + index, (axes.outer, slices.parts))
            first = source + outer * axes.size + slices.start(f, part)
            for size in specialize(f, slices.size(f, part), slices.sizes()):
                f.store(reduce_from(first, size), results + index)
        for count in specialize(f, wanted, [min(runs, group), runs % group or group]):
            output.write(f, f.load(results, group, count), 0, task * group, count)


def _reduce_down(f: Builder, kind: Kind, axes: Axes, source: Value, output: Output) -> None:
    element, slices, inner = source.type.element, axes.slices, axes.inner
    lanes = lanes_for(f, element, inner)
    block, neutral = _VECTORS * lanes, f.const(element.vector(lanes), identity(kind, element))
    grid = (axes.outer, slices.parts, ceil_div(inner, block))
    with f.parallel(math.prod(grid), axes.is_worth_sharing) as task:
        outer, part, index = unravel(task, grid)
        left, results = index * block, f.scratch(element, block)
        for width in specialize(f, f.min(inner - left, block), [block, inner % block or block]):
            totals = {skip: f.variable(neutral) for skip in range(0, width, lanes)}
            with f.loop(*slices.bounds(f, part)) as row:
                first = source + ((outer * axes.size + row) * inner + left)
                for skip, total in totals.items():
                    total.set(
                        combine(f, kind, total.get(), f.load(first + skip, lanes, width - skip))
                    )
            for skip, total in totals.items():
                f.store(total.get(), results + skip)
        output.write_row(
            f, results, outer * slices.parts + part, left, f.min(left + block, inner), lanes
        )


def emit_position(f: Builder, kind: Kind, axes: Axes, source: Value, result: Value) -> None:
    """Where the first `max` or `min` is. A NaN never wins, and `size` must fit in 32 bits."""
    element = source.type.element
    lanes = lanes_for(f, element, axes.inner)
    with f.parallel(axes.outer, axes.is_worth_sharing) as outer:
        for column, count in f.chunks(axes.inner, lanes):
            best = f.variable(f.const(element.vector(lanes), identity(kind, element)))
            place = f.variable(f.const(I32.vector(lanes), 0))
            with f.loop(0, axes.size) as row:
                x = f.load(source + ((outer * axes.size + row) * axes.inner + column), lanes, count)
                wins = x > best.get() if kind == "max" else x < best.get()
                best.set(f.select(wins, x, best.get()))
                place.set(f.select(wins, f.cast(row, I32), place.get()))
            found = f.cast(place.get(), result.type.element)
            f.store(found, result + (outer * axes.inner + column), count)


def emit_scan(
    f: Builder, kind: Kind, axes: Axes, exclusive: bool, reverse: bool, source: Value, result: Value
) -> None:
    """Running totals. Long ones are made in doubles, a block at a time, as NumPy's kernel does."""
    element = source.type.element
    wide = F64 if element.is_float and axes.size > RUN else element
    lanes = lanes_for(f, element, axes.inner)
    neutral = f.const(wide.vector(lanes), identity(kind, wide))
    with f.parallel(axes.outer, axes.is_worth_sharing) as outer:
        for column, count in f.chunks(axes.inner, lanes):
            earlier = f.variable(neutral)
            with f.loop(0, axes.size, DOUBLE_RUN) as first:
                total = f.variable(neutral)
                with f.loop(first, f.min(first + DOUBLE_RUN, axes.size)) as step:
                    row = axes.size - 1 - step if reverse else step
                    offset, before = (outer * axes.size + row) * axes.inner + column, total.get()
                    x = f.cast(f.load(source + offset, lanes, count), wide)
                    total.set(combine(f, kind, before, x))
                    found = combine(f, kind, earlier.get(), before if exclusive else total.get())
                    f.store(f.cast(found, element), result + offset, count)
                earlier.set(combine(f, kind, earlier.get(), total.get()))

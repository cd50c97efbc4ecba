"""Reductions, running totals and positions of extremes, along the middle of three axes."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from tfmini_worker.compiler.native.builder import Builder, Workspace
from tfmini_worker.compiler.native.emitter import Kernel
from tfmini_worker.compiler.native.epilogue import Epilogue, KernelOutput
from tfmini_worker.compiler.native.splitting import Split, should_parallelize, specialize, unravel
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.types import F32, F64, I32, I64, Type
from tfmini_worker.compiler.native.values import (
    Condition,
    Int,
    Value,
    ceil_div,
    choose,
    greatest,
    least,
    product,
)
from tfmini_worker.compiler.native.vector_spans import (
    ACCUMULATORS,
    VectorSpan,
    fold_lanes,
    is_at_most,
)
from tfmini_worker.numerics.summation import BLOCK_TERMS, DOUBLE_BLOCK_TERMS

Kind: TypeAlias = Literal["sum", "product", "max", "min", "all", "any"]

# A longer axis is cut into slices, which threads can share and which lose fewer digits.
_MAX_DOWN, _MAX_ALONG = 256, 8192
_MAX_SLICINGS = 3  # enough to shorten an axis of 2**32 to a single slice
_TASK_ELEMENTS = 4096  # short rows are taken together, up to about so many elements


@dataclass(frozen=True)
class Axes:
    """An array `[outer, size, inner]`."""

    outer: Int
    size: Int
    inner: Int

    @property
    def is_along_rows(self) -> bool:
        """Whether the middle axis is known to be contiguous."""
        return self.inner == 1

    @property
    def should_parallelize(self) -> Condition:
        return should_parallelize(self.outer * self.size * self.inner // 4)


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


def lanes_for(f: Builder, element: Type, size: Int) -> int:
    """A register's worth, or fewer if that is known to cover `size`. Narrow types count as F32."""
    lanes = min(f.target.lanes(element), f.target.lanes(F32))
    return min(lanes, 1 << max(size - 1, 0).bit_length()) if isinstance(size, int) else lanes


def emit_reduce(
    f: Builder,
    kind: Kind,
    axes: Axes,
    source: Value,
    result: Value,
    workspace: Workspace,
    epilogue: Epilogue | None = None,
) -> None:
    """Reduces to `[outer, inner]`, which an epilogue sees as one row if `axes.is_along_rows`."""
    for _ in range(_MAX_SLICINGS):
        axes, source = _shortened(f, kind, axes, source, workspace)
    _reduce_slices(f, kind, axes, 1, source, result, epilogue)


def _shortened(
    f: Builder, kind: Kind, axes: Axes, source: Value, workspace: Workspace
) -> tuple[Axes, Value]:
    """If the middle axis is long, an array of the totals of its slices; otherwise the same one."""
    element, most = source.type.element, _MAX_ALONG if axes.is_along_rows else _MAX_DOWN
    if is_at_most(axes.size, most):
        return axes, source
    parts, is_long = ceil_div(axes.size, most), axes.size > most
    kernel = _slicer(f.target, kind, element, axes.inner if isinstance(axes.inner, int) else None)
    shorter = f.variable(source)
    with f.when(is_long):
        shorter.set(workspace(element, axes.outer * parts * axes.inner))
        f.call(kernel, axes.outer, axes.size, axes.inner, parts, source, shorter.get())
    return replace(axes, size=choose(is_long, parts, axes.size)), shorter.get()


@functools.cache
def _slicer(target: Target, kind: Kind, element: Type, known_inner: int | None) -> Kernel:
    f = Builder([I64, I64, I64, I64, element.pointer, element.pointer], target=target)
    outer, size, inner, parts, source, totals = f.arguments
    axes = Axes(outer, size, inner if known_inner is None else known_inner)
    _reduce_slices(f, kind, axes, parts, source, totals, None)
    return f.finish()


def _reduce_slices(
    f: Builder,
    kind: Kind,
    axes: Axes,
    parts: Int,
    source: Value,
    result: Value,
    epilogue: Epilogue | None,
) -> None:
    """Cuts the middle axis into `parts`, and reduces each, which gives `[outer, parts, inner]`."""
    slices = Split(axes.size, parts)
    if axes.is_along_rows:
        _reduce_along(
            f, kind, axes, slices, source, KernelOutput(result, axes.outer * parts, epilogue)
        )
    else:
        _reduce_down(f, kind, axes, slices, source, KernelOutput(result, axes.inner, epilogue))


def _reduce_along(
    f: Builder, kind: Kind, axes: Axes, slices: Split, source: Value, output: KernelOutput
) -> None:
    element, runs = source.type.element, output.columns
    step, neutral = functools.partial(combine, f, kind), identity(kind, element)
    fitting = greatest(_TASK_ELEMENTS // greatest(slices.longest, 1), 1)
    group = least(fitting, lanes_for(f, element, runs)) if slices.parts == 1 else 1
    lanes = lanes_for(f, element, group)
    with f.parallel(ceil_div(runs, group), axes.should_parallelize) as task:
        results, wanted = f.scratch(element, lanes), least(runs - task * group, group)
        with f.loop(0, wanted) as index:
            outer, part = unravel(task * group + index, (axes.outer, slices.parts))
            start, stop = slices.bounds(f, part)
            run = VectorSpan(f, stop - start, lanes_for(f, element, stop - start))
            total = run.fold(step, neutral, source + (outer * axes.size + start))
            f.store(total, results + index)
        for count in _counts(f, wanted, runs, group):
            output.write(f, f.load(results, lanes, count), 0, task * group, count)


def _counts(f: Builder, count: Int, total: Int, piece: Int) -> Iterator[Int]:
    """The `count` of one piece of `total`, as a Python integer wherever that can be had."""
    if isinstance(total, int) and isinstance(piece, int):
        yield from specialize(f, count, [min(total, piece), total % piece or piece])
    else:
        yield 1 if piece == 1 else count


def _reduce_down(
    f: Builder, kind: Kind, axes: Axes, slices: Split, source: Value, output: KernelOutput
) -> None:
    element, inner = source.type.element, axes.inner
    lanes = lanes_for(f, element, inner)
    block, neutral = ACCUMULATORS * lanes, f.const(element.vector(lanes), identity(kind, element))
    grid = (axes.outer, slices.parts, ceil_div(inner, block))
    with f.parallel(product(grid), axes.should_parallelize) as task:
        outer, part, index = unravel(task, grid)
        left, results = index * block, f.scratch(element, block)
        width, corner = least(inner - left, block), source + (outer * axes.size * inner + left)
        for used in _widths(f, width, inner, block):
            skips = range(0, used if isinstance(used, int) else block, lanes)
            totals = {skip: f.variable(neutral) for skip in skips}
            with f.loop(*slices.bounds(f, part)) as row:
                first = corner + row * inner
                for skip, total in totals.items():
                    x = f.load(first + skip, lanes, used - skip)
                    total.set(combine(f, kind, total.get(), x))
            for skip, total in totals.items():
                f.store(total.get(), results + skip)
        output.write_row(f, results, outer * slices.parts + part, left, left + width, lanes)


def _widths(f: Builder, width: Int, inner: Int, block: int) -> Iterator[Int]:
    """As `_counts`, but a full block has code of its own, without masks."""
    if isinstance(inner, int):
        yield from _counts(f, width, inner, block)
        return
    with f.when(width >= block):
        yield block
    with f.when(width < block):
        yield width


def emit_position(f: Builder, kind: Kind, axes: Axes, source: Value, result: Value) -> None:
    """Where the first `max` or `min` is. A NaN never wins, and `size` is at least 1."""
    element = source.type.element
    is_narrow = is_at_most(axes.size, 1 << 31) or result.type.element.bits <= 32
    lanes = lanes_for(f, element, axes.size if axes.is_along_rows else axes.inner)
    types = element.vector(lanes), (I32 if is_narrow else I64).vector(lanes)
    with f.parallel(axes.outer, axes.should_parallelize) as outer:
        first = source + outer * axes.size * axes.inner
        if axes.is_along_rows:
            run, best = VectorSpan(f, axes.size, lanes), _RunningBest(f, kind, *types)
            with f.loop(0, run.whole, lanes) as start:
                best.update(f.load(first + start, lanes), start)
            best.update(run.padded(run.last(first), identity(kind, element)), run.whole)
            f.store(f.cast(best.winner(), result.type.element), result + outer)
        else:
            for column, count in f.chunks(axes.inner, lanes):
                best = _RunningBest(f, kind, *types)
                with f.loop(0, axes.size) as row:
                    best.update(f.load(first + (row * axes.inner + column), lanes, count), row)
                found = f.cast(best.places.get(), result.type.element)
                f.store(found, result + (outer * axes.inner + column), count)


class _RunningBest:
    """For each lane, the best value so far and the place where it first came."""

    def __init__(self, f: Builder, kind: Kind, type: Type, place_type: Type) -> None:
        self._f, self._kind = f, kind
        self.best = f.variable(f.const(type, identity(kind, type.scalar)))
        self.places = f.variable(f.const(place_type, 0))

    def _beats(self, x: Value, best: Value) -> Value:
        return x > best if self._kind == "max" else x < best

    def _better(self, best: Value, x: Value) -> Value:
        return self._f.select(self._beats(x, best), x, best)

    def update(self, x: Value, place: Int) -> None:
        f, best = self._f, self.best.get()
        place = f.cast(f.coerce(place, I64), self.places.type.scalar)
        self.places.set(f.select(self._beats(x, best), place, self.places.get()))
        self.best.set(self._better(best, x))

    def winner(self) -> Value:
        """The first place of the best of all lanes, if each lane is one place after the last."""
        f, best, type = self._f, self.best.get(), self.places.type
        places = self.places.get() + f.const_vector(type.scalar, range(type.lanes))
        is_best = best.eq(fold_lanes(f, self._better, best))
        return fold_lanes(f, f.min, f.select(is_best, places, identity("min", type.scalar)))


def emit_scan(
    f: Builder, kind: Kind, axes: Axes, exclusive: bool, reverse: bool, source: Value, result: Value
) -> None:
    """Running totals. Long ones are made in doubles, a block at a time, as NumPy's kernel does."""
    element = source.type.element
    wide = F64 if element.is_float and not is_at_most(axes.size, BLOCK_TERMS) else element
    lanes = lanes_for(f, element, axes.inner)
    neutral = f.const(wide.vector(lanes), identity(kind, wide))
    with f.parallel(axes.outer, axes.should_parallelize) as outer:
        for column, count in f.chunks(axes.inner, lanes):
            earlier = f.variable(neutral)
            with f.loop(0, axes.size, DOUBLE_BLOCK_TERMS) as first:
                total = f.variable(neutral)
                with f.loop(first, f.min(first + DOUBLE_BLOCK_TERMS, axes.size)) as step:
                    row = axes.size - 1 - step if reverse else step
                    offset, before = (outer * axes.size + row) * axes.inner + column, total.get()
                    x = f.cast(f.load(source + offset, lanes, count), wide)
                    total.set(combine(f, kind, before, x))
                    found = combine(f, kind, earlier.get(), before if exclusive else total.get())
                    f.store(f.cast(found, element), result + offset, count)
                earlier.set(combine(f, kind, earlier.get(), total.get()))

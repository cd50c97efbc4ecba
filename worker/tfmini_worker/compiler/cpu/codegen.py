"""Turns a recipe into a kernel: a vector loop over its maps, or its call with them as epilogue."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfmini_worker.compiler.cpu.lanes import cycles, evaluate
from tfmini_worker.compiler.cpu.recipes import (
    Apply,
    Extent,
    Layout,
    Literal,
    Load,
    Operand,
    Recipe,
    Result,
    Store,
)
from tfmini_worker.compiler.cpu.steps import Service
from tfmini_worker.compiler.native import driver
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.emitter import Kernel
from tfmini_worker.compiler.native.epilogue import Position, Prefetching
from tfmini_worker.compiler.native.heap import Heap
from tfmini_worker.compiler.native.reduce import lanes_for
from tfmini_worker.compiler.native.splitting import is_worth_sharing
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.types import F32, I32, Type
from tfmini_worker.compiler.native.values import Int, Value, ceil_div

_BLOCK = 1024  # positions in the smallest piece of a long row that a thread takes
_LONG_ROW = 8 * _BLOCK
_MOST_VECTOR_CYCLES = 80  # so that even a costly loop is shared only from some hundred vectors


@functools.lru_cache(maxsize=1024)
def build_kernel(recipe: Recipe, target: Target) -> Kernel:
    f, frame, operands = driver.begin_kernel(recipe.types, target)
    body, heap = _Body(f, recipe, operands), Heap(f, frame)

    def given(argument: Any) -> Any:
        if isinstance(argument, tuple):
            return tuple(map(given, argument))
        if isinstance(argument, Service):
            return heap if argument is Service.HEAP else heap.workspace
        return operands[argument.number] if isinstance(argument, Operand) else argument

    if recipe.emit is None:
        _emit_loop(f, recipe, body)
    else:
        epilogue = Prefetching(body.epilogue, body.prefetch) if recipe.program else None
        options = {"epilogue": epilogue} if recipe.has_epilogue else {}
        failed = recipe.emit(f, *given(recipe.arguments), **options)
        heap.release_temporaries()
        if isinstance(failed, Value):
            with f.when(failed):
                f.ret(driver.FAILED)
    return f.finish(driver.DONE if body.status is None else f.load(body.status))


def _emit_loop(f: Builder, recipe: Recipe, body: _Body) -> None:
    rows, columns = body.extent(recipe.rows), body.extent(recipe.columns)
    lanes = lanes_for(f, F32, columns)
    is_shared = is_worth_sharing(rows * ceil_div(columns, lanes) * _vector_cycles(recipe))

    def emit_run(row: Int, start: Int, length: Int) -> None:
        starts = body.row_starts(row)
        for column, count in f.chunks(length, lanes):
            body.emit(starts, start + column, lanes, count)

    if is_shared is False or (rows != 1 and isinstance(columns, int) and columns <= _LONG_ROW):
        with f.parallel(rows, is_shared) as row:
            emit_run(row, 0, columns)
    elif rows == 1 and isinstance(columns, int):
        whole = columns - columns % lanes
        with f.parallel(ceil_div(whole, _BLOCK)) as block:
            starts, start = body.row_starts(0), block * _BLOCK
            with f.loop(start, f.min(start + _BLOCK, whole), lanes) as column:
                body.emit(starts, column, lanes, lanes)
        emit_run(0, whole, columns - whole)
    else:
        blocks = ceil_div(columns, _BLOCK)
        with f.parallel(rows * blocks, is_shared) as task:
            long_row = 0 if rows == 1 else task // blocks
            start = (task - long_row * blocks) * _BLOCK
            emit_run(long_row, start, f.min(columns - start, _BLOCK))


def _vector_cycles(recipe: Recipe) -> int:
    costs = (cycles(x.formula) if isinstance(x, Apply) else 3 for x in recipe.program)
    return min(sum(costs), _MOST_VECTOR_CYCLES)


class _Body:
    """The work at one vector of positions."""

    def __init__(self, f: Builder, recipe: Recipe, operands: Sequence[Value]) -> None:
        self._f, self._recipe, self._operands = f, recipe, operands
        self.status = f.scratch(I32, 1) if recipe.can_fail and recipe.program else None
        if self.status is not None:
            f.store(driver.DONE, self.status)
        self._layouts = [x.layout for x in recipe.program if isinstance(x, Load | Store)]
        # What is the same everywhere is loaded once, which LLVM cannot prove to be right.
        self._scalars = {
            x.layout: f.load(operands[x.layout.pointer.number])
            for x in recipe.program
            if isinstance(x, Load) and x.layout.step == 0 and not x.layout.terms
        }

    def extent(self, extent: Extent) -> Int:
        return extent if isinstance(extent, int) else self._operands[extent.number]

    def row_starts(self, row: Int) -> dict[Layout, Value]:
        return {layout: self._row_start(layout, row) for layout in self._layouts}

    def _row_start(self, layout: Layout, row: Int) -> Value:
        start = self._operands[layout.pointer.number]
        for rows_below, size, stride in layout.terms:
            coordinate = row // self.extent(rows_below)
            start += (coordinate if size is None else coordinate % self.extent(size)) * self.extent(
                stride
            )
        return start

    def epilogue(self, results: Value, at: Position) -> None:
        self.emit(self.row_starts(at.row), at.column, results.type.lanes, at.count, results)

    def prefetch(self, row: Int, column: Int) -> None:
        """Of the arrays that are read whole; a broadcast one stays in the cache anyway."""
        for each in self._recipe.program:
            if isinstance(each, Load) and each.layout.is_whole:
                self._f.prefetch(self._row_start(each.layout, row) + column)

    def emit(
        self,
        starts: dict[Layout, Value],
        column: Int,
        lanes: int,
        count: Int,
        results: Value | None = None,
    ) -> None:
        f, values = self._f, list[Value]()
        for each in self._recipe.program:
            if isinstance(each, Result):
                assert results is not None
                values.append(results)
            elif isinstance(each, Literal):
                number = np.frombuffer(each.bits, each.dtype).item()
                values.append(f.const(Type.of(each.dtype).vector(lanes), number))
            elif isinstance(each, Apply):
                inputs = [values[index] for index in each.arguments]
                values += evaluate(f, each.formula, inputs, count, self.status)
            elif isinstance(each, Load) and each.layout in self._scalars:
                values.append(f.splat(self._scalars[each.layout], lanes))
            else:
                step = self.extent(each.layout.step)
                pointer = starts[each.layout] + (0 if step == 0 else column * step)
                if isinstance(each, Store):
                    _store(f, values[each.value], pointer, step, count)
                else:
                    values.append(_load(f, pointer, step, lanes, count))


def _load(f: Builder, pointer: Value, stride: Int, lanes: int, count: Int) -> Value:
    if stride == 1:
        return f.load(pointer, lanes, count)
    vector = f.splat(f.load(pointer), lanes)
    for lane in () if stride == 0 else range(1, count if isinstance(count, int) else lanes):
        vector = f.insert(vector, lane, f.load(pointer + f.min(count - 1, lane) * stride))
    return vector


def _store(f: Builder, value: Value, pointer: Value, stride: Int, count: Int) -> None:
    if stride == 1:
        f.store(value, pointer, count)
    elif isinstance(count, int):
        for lane in range(count):
            f.store(f.extract(value, lane), pointer + lane * stride)
    else:
        with f.loop(0, count) as index:
            f.store(f.extract(value, index), pointer + index * stride)

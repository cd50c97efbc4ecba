"""Turns a recipe into a kernel: a vector loop over its maps, or its call with them as epilogue."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from tfmini_worker.compiler import driver
from tfmini_worker.compiler.lanes import LaneEmitter
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.emitter import Kernel
from tfmini_worker.compiler.native.epilogue import Position, Prefetching
from tfmini_worker.compiler.native.splitting import tasks_for
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.types import F32, I32, Type
from tfmini_worker.compiler.native.values import Int, Value, ceil_div
from tfmini_worker.compiler.recipes import Apply, Literal, Load, Operand, Recipe, Result, Store

_BLOCK = 1024  # positions in the smallest piece of a long row that a thread takes
_LEAST_SHARED = 256  # vectors


@functools.lru_cache(maxsize=1024)
def build_kernel(recipe: Recipe, target: Target) -> Kernel:
    f, pointers = driver.begin_kernel([Type.of(dtype) for dtype in recipe.dtypes], target)
    body = _Body(f, recipe, pointers)
    if recipe.emit is None:
        _emit_loop(f, recipe, body)
    else:
        arguments = [
            (f.load(pointers[each.number]) if each.is_count else pointers[each.number])
            if isinstance(each, Operand)
            else each
            for each in recipe.arguments
        ]
        epilogue = Prefetching(body.epilogue, body.prefetch) if recipe.program else None
        options = {"epilogue": epilogue} if recipe.columns else {}
        failed = recipe.emit.function(f, *arguments, **options)
        if isinstance(failed, Value) and body.status is not None:
            with f.when(failed):
                f.store(driver.FAILED, body.status)
    return f.finish(driver.DONE if body.status is None else f.load(body.status))


def _emit_loop(f: Builder, recipe: Recipe, body: _Body) -> None:
    inner, lanes = recipe.inner, f.target.lanes(F32)
    lanes = min(lanes, 1 << (inner - 1).bit_length())
    total: Int = recipe.size
    if recipe.rows is not None:
        total = f.load(body.pointers[recipe.rows[0]]) * recipe.rows[1]
    vectors = recipe.size / lanes
    is_shared = vectors >= _LEAST_SHARED and tasks_for(vectors * _cycles(recipe, f.target)) > 1

    def emit_run(row: Int, start: Int, length: Int) -> None:
        for column, count in f.chunks(length, lanes):
            body.emit(row, start + column, lanes, count)

    if inner == recipe.size:
        if not is_shared:
            emit_run(0, 0, total)
            return
        with f.parallel(total // _BLOCK) as block:
            emit_run(0, block * _BLOCK, _BLOCK)
        emit_run(0, total - total % _BLOCK, total % _BLOCK)
    elif inner <= 8 * _BLOCK or not is_shared:
        with f.parallel(total // inner, is_shared) as row:
            emit_run(row, 0, inner)
    else:
        blocks = ceil_div(inner, _BLOCK)
        with f.parallel(total // inner * blocks) as task:
            start = task % blocks * _BLOCK
            emit_run(task // blocks, start, f.min(inner - start, _BLOCK))


def _cycles(recipe: Recipe, target: Target) -> float:
    """Roughly what one vector costs, from the length of its code."""
    f, pointers = driver.begin_kernel([Type.of(dtype) for dtype in recipe.dtypes], target)
    body, lanes = _Body(f, recipe, pointers), target.lanes(F32)
    before = len(f.frame.body)
    body.emit(0, 0, lanes, lanes)
    return (len(f.frame.body) - before) / 2 + 2 * len(pointers)


class _Body:
    """The work at one vector of positions."""

    def __init__(self, f: Builder, recipe: Recipe, pointers: Sequence[Value]) -> None:
        self._f, self._recipe, self.pointers = f, recipe, pointers
        self.status = f.scratch(I32, 1) if recipe.can_fail else None
        if self.status is not None:
            f.store(driver.DONE, self.status)
        # What is the same everywhere is loaded once, which LLVM cannot prove to be right.
        self._scalars = {
            each.operand: f.load(pointers[each.operand])
            for each in recipe.program
            if isinstance(each, Load) and not any(stride for _, stride in each.runs)
        }

    def epilogue(self, results: Value, at: Position) -> None:
        self.emit(at.row, at.column, results.type.lanes, at.count, results)

    def prefetch(self, row: Int, column: Int) -> None:
        """Of the arrays that are read whole; a broadcast one stays in the cache anyway."""
        for each in self._recipe.program:
            if isinstance(each, Load) and each.runs == ((self._recipe.size, 1),):
                self._f.prefetch(self._locate(each, row, column)[0])

    def emit(
        self, row: Int, column: Int, lanes: int, count: Int, results: Value | None = None
    ) -> None:
        f, values = self._f, list[Value]()
        emitter = LaneEmitter(f, lanes, count, self.status)
        for each in self._recipe.program:
            if isinstance(each, Result):
                assert results is not None
                values.append(results)
            elif isinstance(each, Literal):
                number = np.frombuffer(each.bits, each.dtype).item()
                values.append(f.const(Type.of(each.dtype).vector(lanes), number))
            elif isinstance(each, Apply):
                inputs = [values[index] for index in each.arguments]
                made = each.formula.function(emitter, *inputs, **dict(each.keywords))
                outputs = made if isinstance(made, tuple) else (made,)
                for output, dtype in zip(outputs, each.dtypes, strict=True):
                    values.append(f.coerce(output, Type.of(dtype).vector(lanes)))
            elif isinstance(each, Store):
                pointer, stride = self._locate(each, row, column)
                _store(f, values[each.value], pointer, stride, count)
            elif any(stride for _, stride in each.runs):
                values.append(_load(f, *self._locate(each, row, column), lanes, count))
            else:
                values.append(f.splat(self._scalars[each.operand], lanes))

    def _locate(self, view: Load | Store, row: Int, column: Int) -> tuple[Value, int]:
        """The address of a position, and the distance to the next."""
        inner, step = self._recipe.inner, view.runs[0][1] if view.runs else 1
        offset: Int = column * step if step else 0
        rows_below = 1
        for index, (size, stride) in enumerate(view.runs):
            if index == 0:
                size, stride = size // inner, stride * inner
            if stride and size > 1:
                coordinate = row // rows_below
                offset += (
                    coordinate if index == len(view.runs) - 1 else coordinate % size
                ) * stride
            rows_below *= size
        return self.pointers[view.operand] + offset, step


def _load(f: Builder, pointer: Value, stride: int, lanes: int, count: Int) -> Value:
    if stride == 1:
        return f.load(pointer, lanes, count)
    vector = f.splat(f.load(pointer), lanes)
    for lane in range(1, count if isinstance(count, int) else lanes) if stride else ():
        vector = f.insert(vector, lane, f.load(pointer + f.min(count - 1, lane) * stride))
    return vector


def _store(f: Builder, value: Value, pointer: Value, stride: int, count: Int) -> None:
    if stride == 1:
        f.store(value, pointer, count)
    elif isinstance(count, int):
        for lane in range(count):
            f.store(f.extract(value, lane), pointer + lane * stride)
    else:
        with f.loop(0, count) as index:
            f.store(f.extract(value, index), pointer + index * stride)

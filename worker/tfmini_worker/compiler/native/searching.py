"""Counting up, and finding numbers in sorted rows."""

from __future__ import annotations

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.reduce import lanes_for
from tfmini_worker.compiler.native.splitting import should_parallelize
from tfmini_worker.compiler.native.types import I64
from tfmini_worker.compiler.native.values import Int, Value


def emit_iota(f: Builder, size: Int, result: Value) -> None:
    element = result.type.element
    lanes = lanes_for(f, element, size)
    for start, count in f.chunks(size, lanes):
        first = f.cast(f.coerce(start, I64), element)
        f.store(f.const_vector(element, range(lanes)) + first, result + start, count)


def emit_search(
    f: Builder,
    is_right: bool,
    rows: Int,
    size: Int,
    count: Int,
    table: Value,
    x: Value,
    result: Value,
) -> None:
    """For each of `[rows, count]`, how many in its row of `[rows, size]` come before it."""
    with (
        f.parallel(rows, should_parallelize(rows * count * 100)) as row,
        f.loop(0, count) as column,
    ):
        wanted = f.load(x + (row * count + column))
        low, high = f.variable(0), f.variable(f.coerce(size, I64))
        with f.forever() as leave:
            leave.when(low.get() >= high.get())
            middle = (low.get() + high.get()) // 2
            entry = f.load(table + (row * size + middle))
            is_before = entry <= wanted if is_right else entry < wanted
            low.set(f.select(is_before, middle + 1, low.get()))
            high.set(f.select(is_before, high.get(), middle))
        f.store(low.get(), result + (row * count + column))

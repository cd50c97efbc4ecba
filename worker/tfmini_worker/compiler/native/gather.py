"""Picks rows out of tables."""

from __future__ import annotations

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.indexing import any_outside, load_index, prefetch_rows
from tfmini_worker.compiler.native.splitting import should_parallelize, unravel
from tfmini_worker.compiler.native.values import Int, Value, ceil_div, greatest, least, product

_TASK_ELEMENTS = 2048  # enough to hide the divisions that find a task's place


def emit_gather(
    f: Builder,
    batch: Int,
    outer: Int,
    rows: Int,
    width: Int,
    picks: Int,
    params: Value,
    indices: Value,
    result: Value,
) -> Value:
    """From `[batch, outer, rows, width]` at `[batch, picks]` to `[batch, outer, picks, width]`.

    Returns whether an index is out of range, and then writes nothing.
    """
    failed = any_outside(f, indices, batch * picks, rows)
    piece = ceil_div(_TASK_ELEMENTS, greatest(width, 1))
    grid = (batch, outer, ceil_div(picks, piece))
    cycles = batch * outer * picks * (16 + width) // 4
    with (
        f.when(~failed & (width > 0)),
        f.parallel(product(grid), should_parallelize(cycles)) as task,
    ):
        example, layer, part = unravel(task, grid)
        block, own = example * outer + layer, indices + example * picks
        table, picked = params + block * rows * width, result + block * picks * width
        with f.loop(part * piece, least((part + 1) * piece, picks)) as pick:
            if batch == outer == 1:
                prefetch_rows(f, [table], rows, width, own, pick, picks)
            f.copy(picked + pick * width, table + load_index(f, own, pick) * width, width)
    return failed

"""The product of a single row with a large B, which takes as long as reading B does.

A task reads a few rows of B side by side from end to end, as the prefetcher likes, and adds
multiples of them to a strip of C that stays in the first cache.
"""

from __future__ import annotations

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.folding import all_of
from tfmini_worker.compiler.native.matmul_plan import streams_b
from tfmini_worker.compiler.native.matmul_spec import MatMul
from tfmini_worker.compiler.native.outlining import as_dynamic, outlined
from tfmini_worker.compiler.native.splitting import Split, cores, tasks_for, unravel
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.values import (
    Condition,
    Int,
    Value,
    ceil_div,
    least,
    product,
    round_up,
)
from tfmini_worker.numerics.summation import MAX_BLOCK_TERMS

_ROWS_AT_ONCE = 4  # of B
_THINNEST_SLICE = 96
_STRIP_BYTES = 16 * 1024


def suits_row_product(spec: MatMul, target: Target) -> Condition:
    return all_of(spec.m <= 1, streams_b(spec, target))


def row_product_slices(spec: MatMul, target: Target) -> Int:
    """Into how many slices to cut k. Memory delivers whole rows faster than narrow strips."""
    tasks = product(spec.batch) * _fewest_strips(spec)
    return spec.slices(spec.cycles(target), tasks, _THINNEST_SLICE, MAX_BLOCK_TERMS)


def _fewest_strips(spec: MatMul) -> Int:
    return ceil_div(spec.n, _STRIP_BYTES // spec.element.size)


def emit_row_product(f: Builder, spec: MatMul, slices: Int, a: Value, b: Value, c: Value) -> None:
    """Writes a C for each slice."""
    n, results, batches = spec.n, spec.results, product(spec.batch)
    busy_cores = least(tasks_for(spec.cycles(f.target)), cores())
    strips = round_up(batches * slices * _fewest_strips(spec), busy_cores) // (batches * slices)
    width = round_up(ceil_div(n, strips), f.target.lanes(spec.element))
    depths = Split(spec.k, slices).divided()
    grid = (batches, slices, ceil_div(n, width))
    with f.parallel(product(grid), busy_cores > 1) as task:
        batch, k_slice, strip = unravel(task, grid)
        front, left = depths.start(f, k_slice), strip * width
        a_offset, b_offset = spec.offsets(batch)
        a, b = a + (a_offset + front), b + (b_offset + front * n + left)
        c += k_slice * results + batch * n + left
        sizes = (f.min(n - left, width), depths.size(f, k_slice), n)
        _combine_rows(f, a, b, c, *(as_dynamic(f, size) for size in sizes))


@outlined
def _combine_rows(
    f: Builder, a: Value, b: Value, c: Value, columns: Value, depth: Value, stride: Value
) -> None:
    lanes = f.target.lanes(a.type.element)
    f.clear(c, columns)
    whole = depth - depth % _ROWS_AT_ONCE
    runs: list[tuple[Int, Int, int]] = [(0, whole, _ROWS_AT_ONCE), (whole, depth, 1)]
    for first, end, step in runs:
        with f.loop(first, end, step) as front:
            rows = [front + j for j in range(step)]
            terms = [(f.splat(f.load(a + row), lanes), b + row * stride) for row in rows]
            for start, count in f.chunks(columns, lanes):
                total = f.load(c + start, lanes, count)
                for factor, b_row in terms:
                    total = f.fma(factor, f.load(b_row + start, lanes, count), total)
                f.store(total, c + start, count)

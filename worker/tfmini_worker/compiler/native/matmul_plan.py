"""Cuts a matrix product into blocks that fit the caches and keep every core busy.

The plan is arithmetic on `Int`s: the kernel works out whatever depends on a run-time size.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.folding import all_of, any_of, equal, iterate_until, negated
from tfmini_worker.compiler.native.matmul_spec import MatMul
from tfmini_worker.compiler.native.microkernel import MAX_ROWS, STREAMED_ROWS, Panels
from tfmini_worker.compiler.native.splitting import Split, is_balanced, tasks_for
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.values import (
    Condition,
    Int,
    ceil_div,
    choose,
    greatest,
    least,
    product,
)
from tfmini_worker.numerics.summation import MAX_BLOCK_TERMS

B_BLOCK_BYTES = 128 * 1024
C_BLOCK_BYTES = 192 * 1024
_DEPTH_BYTES = 2048  # of one row of A in one pass, so that a tile's rows stay in the first cache
_WIDTH_BYTES = 8192  # of one row of a block; the tallest tile's rows must fit a block of C
_STREAMED_WIDTH_BYTES = 2048  # so that what one pass prefetches stays in the first cache
_SMALL_B_BYTES = 16 * 1024  # stays in the first cache however it is laid out
_THINNEST_SLICE, _THINNEST_STREAMED_SLICE = 256, 96
_ROWS_THAT_REPAY_PACKING = 96  # from here, a task packing its own B beats sharing one copy
_MAX_RUN_TIME_ROWS = 8  # of a tile: each height costs code, and each row an address register


@dataclass(frozen=True)
class MatMulPlan:
    panels: Panels
    tiles: Split  # rows into tiles
    row_blocks: Split  # tiles into tasks
    column_blocks: Split  # panels into tasks
    passes: Split  # k into what the caches hold
    slices: Int  # passes into tasks, each with a C of its own
    passes_per_slice: Int
    reads_b_in_place: Condition
    streams_b: Condition
    packs_ahead: Condition  # all of B before any task starts, rather than each task its own blocks
    is_parallel: Condition


def reads_b_in_place(spec: MatMul, target: Target) -> Condition:
    """Whether B is too small, or used by too few rows, to be worth packing."""
    if spec.transpose_b:
        return False
    panels = Panels.of(target, spec.element, spec.n)
    return any_of(_is_small(spec, panels), spec.m <= 2 * panels.rows)


def streams_b(spec: MatMul, target: Target) -> Condition:
    """Whether B is read where it lies, though its rows are too long for a tile to run down it."""
    panels = Panels.of(target, spec.element, spec.n)
    is_large = all_of(panels.count > 2, negated(_is_small(spec, panels)))
    return all_of(reads_b_in_place(spec, target), is_large)


def plan_product(f: Builder, spec: MatMul, b_is_packed: bool) -> MatMulPlan:
    """For a product that has results."""
    m, n, k, size, batches = spec.m, spec.n, spec.k, spec.element.size, product(spec.batch)
    in_place = False if b_is_packed else reads_b_in_place(spec, f.target)
    max_rows = MAX_ROWS if isinstance(m, int) else _MAX_RUN_TIME_ROWS
    panels = Panels.of(f.target, spec.element, n, max_rows)
    if in_place is True and isinstance(m, int) and m <= 3:
        panels = Panels.of(f.target, spec.element, n, m)
    is_streamed = False if b_is_packed else streams_b(spec, f.target)

    # Each step through a transposed A touches a new cache line, so it suits short, wide blocks.
    depth = _DEPTH_BYTES // size // (8 if spec.transpose_a else 1)
    cycles = spec.cycles(f.target)
    slices = _slices(spec, cycles, depth, is_streamed)
    deepest = choose(is_streamed, STREAMED_ROWS, depth)
    passes_per_slice = greatest(ceil_div(k, slices * deepest), 1)
    passes = Split(k, slices * passes_per_slice).divided()
    tiles = Split.at_most(m, panels.rows).divided()

    panel_bytes = panels.width * size
    widest = choose(is_streamed, _STREAMED_WIDTH_BYTES, _WIDTH_BYTES)
    width_bytes = least(B_BLOCK_BYTES // greatest(passes.longest, 1), widest)
    columns = Split.at_most(panels.count, width_bytes // panel_bytes)
    tiles_held = C_BLOCK_BYTES // panel_bytes // (tiles.longest * columns.longest)
    rows = Split.at_most(tiles.parts, choose(passes_per_slice > 1, tiles_held, tiles.parts))

    wanted = tasks_for(cycles)
    # Tasks with different columns share no part of B, so each can pack its own.
    column_weight = panels.width * (1 if spec.transpose_a else 4)
    rows, columns = _balanced(
        f, rows, columns, tiles.longest, column_weight, batches * slices, wanted
    )
    packs_ahead: Condition = b_is_packed
    if spec.has_one_b and not b_is_packed:
        is_short = rows.longest * tiles.longest < _ROWS_THAT_REPAY_PACKING
        packs_ahead = all_of(batches * rows.parts > 2, is_short, negated(in_place))
    return MatMulPlan(
        panels,
        tiles,
        rows,
        columns,
        passes,
        slices,
        passes_per_slice,
        in_place,
        is_streamed,
        packs_ahead,
        wanted > 1,
    )


def _is_small(spec: MatMul, panels: Panels) -> Condition:
    is_as_if_packed = equal(spec.n, panels.width)
    return any_of(spec.k * spec.n <= _SMALL_B_BYTES // spec.element.size, is_as_if_packed)


def _slices(spec: MatMul, cycles: Int, depth: int, is_streamed: Condition) -> Int:
    m, n, size, batches = spec.m, spec.n, spec.element.size, product(spec.batch)
    blocks = batches * ceil_div(m * n, C_BLOCK_BYTES // size)
    blocked = spec.slices(
        cycles, blocks, _THINNEST_SLICE, depth * MAX_BLOCK_TERMS, 2 * greatest(m, n)
    )
    if is_streamed is False:
        return blocked
    # A narrow B is shared out by rows: memory delivers short strips of its columns slowly.
    strips = batches * ceil_div(n, _STREAMED_WIDTH_BYTES // size)
    streamed = spec.slices(
        cycles, strips, _THINNEST_STREAMED_SLICE, STREAMED_ROWS * MAX_BLOCK_TERMS, 32 * m
    )
    return choose(is_streamed, streamed, blocked)


def _balanced(
    f: Builder,
    rows: Split,
    columns: Split,
    row_weight: Int,
    column_weight: int,
    repeats: Int,
    wanted: Int,
) -> tuple[Split, Split]:
    """Cuts the heavier side finer until there are enough tasks to leave no core idle for long."""

    def refine(row_parts: Int, column_parts: Int) -> tuple[Condition, Sequence[Int]]:
        height, width = ceil_div(rows.total, row_parts), ceil_div(columns.total, column_parts)
        is_wide = all_of(width * column_weight > height * row_weight, width > 2)
        cuts_columns = all_of(column_parts < columns.total, any_of(is_wide, height <= 1))
        tasks = repeats * row_parts * column_parts
        is_finest = all_of(negated(cuts_columns), row_parts >= rows.total)
        return any_of(is_balanced(tasks, wanted), is_finest), (
            choose(cuts_columns, row_parts, _more(row_parts, rows.total)),
            choose(cuts_columns, _more(column_parts, columns.total), column_parts),
        )

    row_parts, column_parts = iterate_until(f, (rows.parts, columns.parts), refine)
    return Split(rows.total, row_parts).divided(), Split(columns.total, column_parts).divided()


def _more(parts: Int, most: Int) -> Int:
    """In growing steps, so that a plan for many cores is soon made."""
    return least(parts + parts // 16 + 1, most)

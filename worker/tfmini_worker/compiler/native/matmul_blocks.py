"""Computes a matrix product block by block.

A task owns a block of C. It keeps a block of B, in panels, in the second-level cache, and runs
each tile of rows of A across it from the first.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.folding import all_of, any_of, negated, provided
from tfmini_worker.compiler.native.matmul_plan import B_BLOCK_BYTES, C_BLOCK_BYTES, MatMulPlan
from tfmini_worker.compiler.native.matmul_result import MatMulResult
from tfmini_worker.compiler.native.matmul_spec import MatMul
from tfmini_worker.compiler.native.microkernel import Tile, emit_tile
from tfmini_worker.compiler.native.outlining import as_dynamic
from tfmini_worker.compiler.native.packing import Packing
from tfmini_worker.compiler.native.splitting import specialize, unravel
from tfmini_worker.compiler.native.types import Type
from tfmini_worker.compiler.native.values import Condition, Int, Value, choose, product

_HIDING_DEPTH = 32
_CACHED_B_BYTES = 1 << 20


def emit_blocks(
    f: Builder,
    spec: MatMul,
    plan: MatMulPlan,
    a: Value,
    b: Value,
    sums: Value,
    result: MatMulResult,
    is_fused: Condition,
) -> None:
    """Writes through the epilogue of `result` if `is_fused`, and else each slice's C to `sums`."""
    panels, passes, tiles = plan.panels, plan.passes, plan.tiles
    a_row_stride, a_step = (1, spec.m) if spec.transpose_a else (spec.k, 1)
    # With an epilogue, sums wait in scratch memory: it may want to read what C held before.
    staged_stride = plan.column_blocks.longest * panels.width
    staged_tile = tiles.longest * staged_stride
    keeps_all_tiles = plan.passes_per_slice > 1
    c_stride = choose(is_fused, staged_stride, spec.n)
    steps = ((a_step, choose(plan.reads_b_in_place, spec.n, panels.width)),)
    is_padded = plan.reads_b_in_place is False
    tile = Tile(spec.element, panels.rows, panels.width, a_row_stride, c_stride, steps, is_padded)
    tile = replace(tile, prefetches_b=_prefetches_b(spec, plan))
    prefetches = all_of(is_fused, _gains_from_prefetching(spec, result))

    grid = (product(spec.batch), plan.slices, plan.column_blocks.parts, plan.row_blocks.parts)
    with f.parallel(product(grid), plan.is_parallel) as task:
        batch, k_slice, column_block, row_block = unravel(task, grid)
        a_offset, b_offset = spec.offsets(batch)
        a, b = a + a_offset, b + b_offset
        first_panel, end_panel = plan.column_blocks.bounds(f, column_block)
        first_tile, end_tile = plan.row_blocks.bounds(f, row_block)
        left, right = first_panel * panels.width, f.min(end_panel * panels.width, spec.n)
        sums += k_slice * spec.results + left
        staged = sums
        if is_fused is not False:
            held = choose(keeps_all_tiles, plan.row_blocks.longest, 1) * staged_tile
            staged = _scratch(f, spec.element, held, C_BLOCK_BYTES)

        with f.loop(0, plan.passes_per_slice) as pass_index:
            index = k_slice * plan.passes_per_slice + pass_index
            front, depth = passes.start(f, index), passes.size(f, index)
            is_last = pass_index.eq(plan.passes_per_slice - 1)
            b_block, panel_stride = _b_block(f, spec, plan, b, front, depth, first_panel, end_panel)
            with f.loop(first_tile, end_tile) as tile_index:
                top, height = tiles.start(f, tile_index), tiles.size(f, tile_index)
                row = batch * spec.m + top
                a_tile = a + (top * a_row_stride + front * a_step)
                place = (tile_index - first_tile) * choose(keeps_all_tiles, staged_tile, 0)
                c_tile = choose(is_fused, staged + place, sums + row * spec.n)
                is_prefetching = all_of(prefetches, is_last)
                for panel, run in _runs(f, plan, tile, left, right, panel_stride, is_prefetching):
                    for _ in provided(f, is_prefetching):
                        result.prefetch(f, row, height, left + panel * panels.width)
                    b_panel, c_panel = b_block + panel * panel_stride, c_tile + panel * panels.width
                    for shaped in _heights(f, plan, run, height):
                        emit_tile(f, shaped, a_tile, b_panel, c_panel, pass_index, depth)
                for _ in provided(f, all_of(is_fused, is_last)):
                    result.write(f, c_tile, c_stride, row, row + height, left, right)


def _runs(
    f: Builder,
    plan: MatMulPlan,
    tile: Tile,
    left: Int,
    right: Int,
    panel_stride: Int,
    one_by_one: Condition,
) -> Iterator[tuple[Int, Tile]]:
    """Emits its block for the full panels from `left` to `right`, and for a narrower last one.

    It yields the first panel of each run, counted from `left`, and the tiles that cover the run.
    """
    n, width = plan.panels.columns, plan.panels.width
    count, rest = (right - left) // width, n % width
    full = replace(tile, b_is_padded=True)
    if n == width:
        yield 0, full
    elif (n > width) is not False:
        step = as_dynamic(f, choose(one_by_one, 1, count))
        with f.loop(0, count, step) as panel:
            yield panel, replace(full, panels=step, b_panel_stride=as_dynamic(f, panel_stride))
    for _ in provided(f, all_of(rest > 0, right > n - rest)):
        if isinstance(rest, int):
            yield count, replace(tile, columns=rest)
        else:
            # Where a mask costs little, one kernel serves B in place and packed.
            is_padded = tile.b_is_padded and not f.target.has_masks
            last = replace(tile, columns=rest, max_columns=width, b_is_padded=is_padded)
            yield count, _general(f, last)


def _heights(f: Builder, plan: MatMulPlan, tile: Tile, height: Int) -> Iterator[Tile]:
    """Emits its block for each kernel that a tile of this height may need."""
    if isinstance(plan.tiles.total, Value):
        yield replace(_general(f, tile), rows=height, max_rows=plan.panels.rows)
        return
    for rows in specialize(f, height, plan.tiles.sizes()):
        yield replace(tile, rows=rows)


def _general(f: Builder, tile: Tile) -> Tile:
    """Code for many shapes is slow to compile, so one copy serves all strides."""
    return replace(
        tile,
        a_row_stride=as_dynamic(f, tile.a_row_stride),
        c_row_stride=as_dynamic(f, tile.c_row_stride),
        steps=tuple((as_dynamic(f, a), as_dynamic(f, b)) for a, b in tile.steps),
    )


def _prefetches_b(spec: MatMul, plan: MatMulPlan) -> bool:
    """Whether B may stream from memory. Products with a run-time n agree, to share their tiles."""
    outgrows_cache = spec.k * spec.n > _CACHED_B_BYTES // spec.element.size
    return isinstance(spec.n, Value) or all_of(plan.streams_b, outgrows_cache) is not False


def _gains_from_prefetching(spec: MatMul, result: MatMulResult) -> Condition:
    """Whether C is too large for the cache, and a tile takes long enough to hide a fetch."""
    is_large = spec.m * spec.n > C_BLOCK_BYTES // spec.element.size
    return all_of(result.can_prefetch, is_large, spec.k >= _HIDING_DEPTH)


def _b_block(
    f: Builder,
    spec: MatMul,
    plan: MatMulPlan,
    b: Value,
    front: Int,
    depth: Int,
    first: Int,
    end: Int,
) -> tuple[Value, Int]:
    """Rows `front` onwards of panels `first` to `end`, and the distance between those panels."""
    width, in_place = plan.panels.width, plan.reads_b_in_place
    block = b + choose(in_place, front * spec.n + first * width, (first * spec.k + front) * width)
    panel_stride = choose(in_place, width, spec.k * width)
    packs_now = negated(any_of(in_place, plan.packs_ahead))
    if packs_now is False:
        return block, panel_stride
    own_stride = plan.passes.longest * width
    own = _scratch(f, spec.element, plan.column_blocks.longest * own_stride, B_BLOCK_BYTES)
    for _ in provided(f, packs_now):
        source = b + front * (1 if spec.transpose_b else spec.n)
        packing = Packing(plan.panels, spec.b_stride, spec.transpose_b)
        packing.emit(f, source, own, own_stride, depth, first, end)
    return choose(packs_now, own, block), choose(packs_now, own_stride, panel_stride)


def _scratch(f: Builder, element: Type, count: Int, max_bytes: int) -> Value:
    return f.scratch(element, count if isinstance(count, int) else max_bytes // element.size)

"""Matrix products of any size, layout and batch.

A task owns a block of C. It keeps a block of B, in panels, in the second-level cache, and runs
each tile of rows of A across it from the first. No sum is split between tasks, so the result does
not depend on the number of threads.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.epilogue import Epilogue, Output, Position
from tfmini_worker.compiler.native.microkernel import Panels, Tile, multiply_cycles, tile_kernel
from tfmini_worker.compiler.native.packing import pack_kernel
from tfmini_worker.compiler.native.splitting import (
    Split,
    is_balanced,
    specialize,
    tasks_for,
    unravel,
)
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.types import Type
from tfmini_worker.compiler.native.values import Int, Value, ceil_div, round_up

_DEPTH_BYTES = 2048  # of one row of A in one pass, so that a tile's rows stay in the first cache
_B_BLOCK_BYTES = 128 * 1024
_C_BLOCK_BYTES = 192 * 1024
_SMALL_B_BYTES = 16 * 1024  # stays in the first cache however it is laid out
_STREAMED_ROWS = 8  # of a B that is read only once: the prefetcher follows no more
_ROWS_THAT_REPAY_PACKING = 96  # better than fetching what another core has packed
_HIDING_DEPTH = 32
_THIN = 4  # a side this short cannot pay for turning the other operand over


@dataclass(frozen=True)
class MatMul:
    """`C[..., m, n] = A[..., m, k] @ B[..., k, n]`; the batch shapes broadcast."""

    element: Type
    m: int
    n: int
    k: int
    transpose_a: bool = False
    transpose_b: bool = False
    batch_a: tuple[int, ...] = ()
    batch_b: tuple[int, ...] = ()

    @property
    def batch(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.batch_a, self.batch_b)

    @property
    def b_stride(self) -> int:
        """The length of B's rows as they are stored."""
        return self.k if self.transpose_b else self.n

    def workspace_bytes(self, target: Target) -> int:
        """What `emit_matmul` needs, unless B comes packed: then it needs none."""
        spec = _simplified(self)
        if _is_empty(spec) or _suits_dot_products(spec, target):
            return 0
        if _is_better_turned(spec):
            return _turned(spec).workspace_bytes(target)
        return self.packed_b_bytes(target) if _plan(spec, target, False).packs_ahead else 0

    def longest_run(self, target: Target) -> int:
        """How many terms or partial sums are added one by one, as far as that grows with `k`."""
        spec = _simplified(self)
        if _suits_dot_products(spec, target):
            return spec.k // target.lanes(spec.element)
        if _is_better_turned(spec):
            return _turned(spec).longest_run(target)
        return _plan(spec, target, False).passes.parts

    def packed_b_bytes(self, target: Target) -> int:
        return Panels.of(target, self.element, self.n).padded * self.k * self.element.size

    def gains_from_packed_b(self, target: Target) -> bool:
        """Whether products like this one that share a B should share a packed copy of it."""
        spec = _simplified(self)
        if _is_empty(spec) or math.prod(spec.batch_b) > 1 or _suits_dot_products(spec, target):
            return False
        return not _plan(spec, target, False).reads_b_in_place


def emit_pack_b(f: Builder, spec: MatMul, b: Value, packed: Value) -> None:
    """Packs an unbatched B. The layout depends only on the element type, `k` and `n`."""
    panels = Panels.of(f.target, spec.element, spec.n)
    packed, panel_size = f.cast(packed, spec.element.pointer), spec.k * panels.width
    pack = pack_kernel(f.target, spec.element, panels, spec.b_stride, spec.transpose_b)
    groups = Split(panels.count, max(min(panels.count, tasks_for(spec.k * spec.n / 2)), 1))
    with f.parallel(groups.parts) as group:
        first, end = groups.bounds(f, group)
        f.call(pack, b, packed + first * panel_size, panel_size, spec.k, first, end)


def emit_matmul(
    f: Builder,
    spec: MatMul,
    a: Value,
    b: Value,
    c: Value,
    workspace: Value,
    epilogue: Epilogue | None = None,
    b_is_packed: bool = False,
) -> None:
    """Emits the product. C must not overlap A or B, and `epilogue` must write to neither."""
    spec, output = _simplified(spec), Output(c, spec.n, epilogue)
    if b_is_packed and math.prod(spec.batch_b) > 1:
        raise ValueError("only an unbatched B can be packed ahead")
    if _is_empty(spec):
        _emit_zeros(f, spec, output)
    elif not b_is_packed and _suits_dot_products(spec, f.target):
        _emit_dot_products(f, spec, a, b, output)
    elif not b_is_packed and _is_better_turned(spec):
        emit_matmul(f, _turned(spec), b, a, c, workspace, epilogue and _by_lane(f, output))
    else:
        plan = _plan(spec, f.target, b_is_packed)
        if plan.packs_ahead and not b_is_packed:
            emit_pack_b(f, spec, b, workspace)
            b = workspace
        _emit_blocks(f, spec, plan, a, f.cast(b, spec.element.pointer), output)


def _simplified(spec: MatMul) -> MatMul:
    """Drops transposes of vectors, and stacks the matrices of A if they all meet one B."""
    spec = replace(
        spec,
        transpose_a=spec.transpose_a and 1 not in (spec.m, spec.k),
        transpose_b=spec.transpose_b and 1 not in (spec.n, spec.k),
    )
    if math.prod(spec.batch_b) == 1 and not spec.transpose_a:
        return replace(spec, m=spec.m * math.prod(spec.batch_a), batch_a=(), batch_b=())
    return spec


def _is_better_turned(spec: MatMul) -> bool:
    """A single column would fill one lane of each vector; as a row, it has the same layout."""
    return spec.n == 1 and spec.transpose_a


def _turned(spec: MatMul) -> MatMul:
    return MatMul(spec.element, 1, spec.m, spec.k, batch_a=spec.batch_b, batch_b=spec.batch_a)


def _by_lane(f: Builder, output: Output) -> Epilogue:
    """Hands each lane to an `output` of one column as a row of its own."""

    def epilogue(results: Value, at: Position) -> None:
        with f.loop(0, at.count) as lane:
            result = f.insert(f.const(results.type, 0), 0, f.extract(results, lane))
            output.write(f, result, at.offset + lane, 0, 1)

    return epilogue


def _is_empty(spec: MatMul) -> bool:
    return 0 in (spec.m, spec.n, spec.k, *spec.batch)


def _cycles(spec: MatMul, target: Target) -> float:
    products = spec.m * round_up(spec.n, target.lanes(spec.element)) * spec.k
    touched = spec.m * spec.k + spec.k * spec.n + spec.m * spec.n
    return math.prod(spec.batch) * (multiply_cycles(target, spec.element, products) + touched / 4)


def _batch_offset(spec: MatMul, index: Int, own: tuple[int, ...], matrix_size: int) -> Int:
    """Where the operand of batch shape `own` keeps its matrix for product number `index`."""
    offset: Int = 0
    for coordinate, size in zip(unravel(index, spec.batch)[len(spec.batch) - len(own) :], own):
        if size > 1:
            offset = offset * size + coordinate
    return offset * matrix_size


@dataclass(frozen=True)
class _Plan:
    panels: Panels
    tiles: Split  # rows into tiles
    row_blocks: Split  # tiles into tasks
    column_blocks: Split  # panels into tasks
    passes: Split  # k into what the caches hold
    reads_b_in_place: bool
    packs_ahead: bool  # all of B before any task starts, rather than each task its own blocks
    is_shared: bool


@functools.lru_cache(maxsize=256)
def _plan(spec: MatMul, target: Target, b_is_packed: bool) -> _Plan:
    size, batches = spec.element.size, math.prod(spec.batch)
    panels = Panels.of(target, spec.element, spec.n)
    is_small = spec.k * spec.n * size <= _SMALL_B_BYTES or spec.n == panels.width
    in_place = not (b_is_packed or spec.transpose_b) and (is_small or spec.m <= 2 * panels.rows)
    # Each step through a transposed A touches a new cache line, so it suits short, wide blocks.
    depth, column_preference = _DEPTH_BYTES // size, 4
    if spec.transpose_a:
        depth, column_preference = depth // 8, 1
    if in_place:
        if spec.m <= 3:
            panels = Panels.of(target, spec.element, spec.n, spec.m)
        if not is_small and panels.count > 2:
            depth = _STREAMED_ROWS
    passes, tiles = Split.at_most(spec.k, depth), Split.at_most(spec.m, panels.rows)
    panel_bytes = panels.width * size
    most_panels = min(_B_BLOCK_BYTES // passes.longest, 8192) // panel_bytes
    columns = Split.at_most(panels.count, most_panels)
    tile_row_bytes = tiles.longest * columns.longest * panel_bytes
    most_tiles = _C_BLOCK_BYTES // tile_row_bytes if passes.parts > 1 else tiles.parts
    rows = Split.at_most(tiles.parts, most_tiles)

    wanted = tasks_for(_cycles(spec, target))
    while not is_balanced(batches * rows.parts * columns.parts, wanted):
        # Tasks with different columns share no part of B, so each can pack its own.
        is_wide = column_preference * columns.longest * panels.width > rows.longest * tiles.longest
        if columns.parts < columns.total and (
            (is_wide and columns.longest > 2) or rows.longest == 1
        ):
            columns = Split(columns.total, columns.parts + 1)
        elif rows.parts < rows.total:
            rows = Split(rows.total, rows.parts + 1)
        else:
            break
    is_reused = math.prod(spec.batch_b) == 1 and batches * rows.parts > 2
    is_short = rows.longest * tiles.longest < _ROWS_THAT_REPAY_PACKING
    packs_ahead = b_is_packed or (is_reused and is_short and not in_place)
    return _Plan(panels, tiles, rows, columns, passes, in_place, packs_ahead, wanted > 1)


def _emit_blocks(f: Builder, spec: MatMul, plan: _Plan, a: Value, b: Value, output: Output) -> None:
    panels, passes = plan.panels, plan.passes
    a_row_stride, a_step = (1, spec.m) if spec.transpose_a else (spec.k, 1)
    is_padded = not plan.reads_b_in_place
    steps = ((a_step, panels.width if is_padded else spec.n),)
    grid = (math.prod(spec.batch), plan.column_blocks.parts, plan.row_blocks.parts)
    with f.parallel(math.prod(grid), plan.is_shared) as task:
        batch, column_block, row_block = unravel(task, grid)
        a += _batch_offset(spec, batch, spec.batch_a, spec.m * spec.k)
        b += _batch_offset(spec, batch, spec.batch_b, spec.k * spec.n)
        first_panel, end_panel = plan.column_blocks.bounds(f, column_block)
        first_tile, end_tile = plan.row_blocks.bounds(f, row_block)
        left, right = first_panel * panels.width, f.min(end_panel * panels.width, spec.n)
        # With an epilogue, sums wait in scratch memory: it may want to read what C held before.
        c_stride, staged = spec.n, None
        if output.epilogue is not None:
            c_stride = plan.column_blocks.longest * panels.width
            tiles_held = plan.row_blocks.longest if passes.parts > 1 else 1
            staged = f.scratch(spec.element, tiles_held * plan.tiles.longest * c_stride)

        with f.loop(0, passes.parts) as turn:
            front, depth = passes.start(f, turn), passes.size(f, turn)
            b_block, panel_stride = _b_block(f, spec, plan, b, front, depth, first_panel, end_panel)
            with f.loop(first_tile, end_tile) as tile_index:
                top, height = plan.tiles.start(f, tile_index), plan.tiles.size(f, tile_index)
                row = batch * spec.m + top
                a_tile = a + (top * a_row_stride + front * a_step)
                if staged is None:
                    sums = output.pointer + (row * spec.n + left)
                else:
                    held = (tile_index - first_tile) % tiles_held
                    sums = staged + held * (plan.tiles.longest * c_stride)
                whole = Tile(
                    spec.element,
                    panels.rows,
                    panels.width,
                    a_row_stride,
                    c_stride,
                    steps,
                    is_padded,
                )
                with f.loop(0, end_panel - first_panel) as panel:
                    operands = (a_tile, b_block + panel * panel_stride, sums + panel * panels.width)
                    width = panels.width_of(f, first_panel + panel)
                    if _gains_from_prefetching(spec):
                        with f.when(turn.eq(passes.parts - 1)):
                            column = left + panel * panels.width
                            output.prefetch(f, row, height, column, panels.width)
                    for rows in specialize(f, height, plan.tiles.sizes()):
                        for columns in specialize(f, width, panels.widths):
                            tile = replace(whole, rows=rows, columns=columns)
                            f.call(tile_kernel(f.target, tile), *operands, turn, depth)
                if staged is not None:
                    with f.when(turn.eq(passes.parts - 1)), f.loop(0, height) as i:
                        output.write_row(f, sums + i * c_stride, row + i, left, right)


def _gains_from_prefetching(spec: MatMul) -> bool:
    """Whether C is too large for the cache, and a tile takes long enough to hide a fetch."""
    return spec.m * spec.n * spec.element.size > _C_BLOCK_BYTES and spec.k >= _HIDING_DEPTH


def _b_block(
    f: Builder, spec: MatMul, plan: _Plan, b: Value, front: Int, depth: Int, first: Int, end: Int
) -> tuple[Value, int]:
    """Rows `front` onwards of panels `first` to `end`, and the distance between those panels."""
    width = plan.panels.width
    if plan.reads_b_in_place:
        return b + (front * spec.n + first * width), width
    if plan.packs_ahead:
        return b + (first * spec.k + front) * width, spec.k * width
    panel_stride = plan.passes.longest * width
    packed = f.scratch(spec.element, plan.column_blocks.longest * panel_stride)
    pack = pack_kernel(f.target, spec.element, plan.panels, spec.b_stride, spec.transpose_b)
    source = b + front * (1 if spec.transpose_b else spec.n)
    f.call(pack, source, packed, panel_stride, depth, first, end)
    return packed, panel_stride


def _suits_dot_products(spec: MatMul, target: Target) -> bool:
    both_run_along_k = not spec.transpose_a and (spec.transpose_b or spec.n == 1)
    is_long = spec.k >= 2 * target.lanes(spec.element)
    return both_run_along_k and is_long and min(spec.m, spec.n) <= _THIN


def _emit_dot_products(f: Builder, spec: MatMul, a: Value, b: Value, output: Output) -> None:
    """For a thin product whose operands both run along k, which the vectors then do too."""
    lanes, most_sums = f.target.lanes(spec.element), 8
    if spec.m <= spec.n:
        height, width = spec.m, most_sums // spec.m
    else:
        height, width = most_sums // spec.n, spec.n
    grid = (math.prod(spec.batch), ceil_div(spec.m, height), ceil_div(spec.n, width))
    cycles = math.prod(spec.batch) * spec.m * spec.n * spec.k / lanes
    with f.parallel(math.prod(grid), tasks_for(cycles) > 1) as task:
        batch, down, across = unravel(task, grid)
        a += _batch_offset(spec, batch, spec.batch_a, spec.m * spec.k)
        b += _batch_offset(spec, batch, spec.batch_b, spec.k * spec.n)
        top, left = down * height, across * width
        # A tile at the edge repeats the last row, and drops the repeated results.
        a_rows = [a + f.min(top + i, spec.m - 1) * spec.k for i in range(height)]
        b_rows = [b + f.min(left + j, spec.n - 1) * spec.k for j in range(width)]
        zero = f.const(spec.element.vector(lanes), 0)
        sums = [[f.variable(zero) for _ in b_rows] for _ in a_rows]
        for start, count in f.chunks(spec.k, lanes):
            b_vectors = [f.load(b_row + start, lanes, count) for b_row in b_rows]
            for a_row, totals in zip(a_rows, sums):
                a_vector = f.load(a_row + start, lanes, count)
                for b_vector, total in zip(b_vectors, totals):
                    total.set(f.fma(a_vector, b_vector, total.get()))
        results = f.scratch(spec.element, height * width)
        for index, total in enumerate(total for totals in sums for total in totals):
            f.store(f.sum_lanes(total.get()), results + index)
        with (
            f.loop(0, f.min(spec.m - top, height)) as i,
            f.loop(0, f.min(spec.n - left, width)) as j,
        ):
            result = f.load(results + (i * width + j), lanes, 1)
            output.write(f, result, batch * spec.m + top + i, left + j, 1)


def _emit_zeros(f: Builder, spec: MatMul, output: Output) -> None:
    zero = f.const(spec.element.vector(f.target.lanes(spec.element)), 0)
    with f.loop(0, math.prod(spec.batch) * spec.m) as row, f.loop(0, spec.n) as column:
        output.write(f, zero, row, column, 1)

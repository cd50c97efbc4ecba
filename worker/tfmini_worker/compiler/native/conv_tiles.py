"""Sums each pixel's window times a packed filter, a register tile at a time.

The rows of a tile are pixels that use the same taps: neighbours in an image's row, or the same
pixel of several images, whichever wastes less. Most tiles take their strides as arguments, so that
the layers of a network share a few tile kernels.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.epilogue import KernelOutput
from tfmini_worker.compiler.native.microkernel import Panels, Tile, emit_tile
from tfmini_worker.compiler.native.outlining import as_dynamic
from tfmini_worker.compiler.native.splitting import Split, should_parallelize, specialize, unravel
from tfmini_worker.compiler.native.types import Type
from tfmini_worker.compiler.native.values import (
    Int,
    Value,
    ceil_div,
    choose,
    greatest,
    least,
    product,
)
from tfmini_worker.compiler.native.window import AxisWalk, Reach, Sweep
from tfmini_worker.numerics.summation import MAX_BLOCK_TERMS

_FILTER_BLOCK_BYTES = 256 * 1024  # stays in the second-level cache
_MAX_PANELS = 32
_FEW_CHANNELS = 16
_MAX_IMAGES = 7  # images are often a multiple of 4 KiB apart, and a cache set has eight ways
_MAX_TILES_IN_A_TASK = 32  # so that a single long row can still be shared among threads
_SUMS_IN_FLIGHT = 8  # a tile with fewer waits for the multipliers, and is no faster


@dataclass(frozen=True)
class _Tiling:
    """Which pixels make up a tile. It has either one image or one position of a row."""

    images: Split
    max_span: Int  # positions of a row in a tile
    source_stride: Int  # from one pixel of a tile to the next, in pixels of the source...
    result_stride: Int  # ...and of the result
    heights: Sequence[int] | None  # how many pixels tiles have, if that is known already


def emit_tiles(
    f: Builder, sweep: Sweep, source: Value, channels: int, filter: Value, output: KernelOutput
) -> None:
    """The filter is `[panel, rows, columns, the source's channels, column in panel]`."""
    element, rows, columns = source.type.element, sweep.rows, sweep.columns
    lanes, depth = f.target.lanes(element), sweep.window * channels
    panels = Panels.of(f.target, element, output.columns)
    tiling = _tiling(sweep, panels.rows, panels.width // lanes)
    tap_size, panel_size = channels * panels.width, depth * panels.width
    max_panels = min(_FILTER_BLOCK_BYTES // (panel_size * element.size), _MAX_PANELS)
    blocks = Split.at_most(panels.count, max_panels)
    # With an epilogue, sums wait in scratch memory: it may want to read what the output held.
    staged_stride = max(blocks.sizes()) * panels.width
    c_stride = tiling.result_stride * output.columns if output.epilogue is None else staged_stride
    tile = _largest_tile(f, element, sweep, channels, panels, tiling, c_stride)

    shares = ceil_div(columns.positions, _MAX_TILES_IN_A_TASK * tiling.max_span)
    grid = (blocks.parts, tiling.images.parts, rows.positions, shares)
    tasks = choose(sweep.batch > 0, product(grid), 0)
    cycles = sweep.pixels * ceil_div(depth * output.columns, 2 * lanes)
    with f.parallel(tasks, should_parallelize(cycles)) as task:
        block, group, y, share = unravel(task, grid)
        first_panel, end_panel = blocks.bounds(f, block)
        left, right = first_panel * panels.width, f.min(end_panel * panels.width, output.columns)
        image, images = tiling.images.start(f, group), tiling.images.size(f, group)
        down = rows.at(y)
        first_source = (image * rows.source_size + down.source) * columns.source_size
        first_pixel = (image * rows.positions + y) * columns.positions
        with _each_tile(f, columns, tiling.max_span, share, shares) as (x, span, across):
            a = source + (first_source + across.source) * channels
            b = filter + (down.tap * columns.window + across.tap) * tap_size
            counts = [across.taps * channels] if _is_dense(columns) else [across.taps, channels]
            pixel, height = first_pixel + x, images * span
            if output.epilogue is None:
                sums = output.pointer + (pixel * output.columns + left)
            else:
                sums = f.scratch(element, panels.rows * staged_stride)
            with (
                f.loop(first_panel, end_panel) as panel,
                _each_part(f, down.taps, depth) as (row, row_count),
            ):
                a_step, b_step = tile.steps[0]
                a, b = a + row * a_step, b + (panel * panel_size + row * b_step)
                c = sums + (panel * panels.width - left)
                for tall in specialize(f, height, tiling.heights) if tiling.heights else [height]:
                    for wide in specialize(f, panels.width_of(f, panel), panels.widths):
                        shaped = replace(tile, rows=tall, columns=wide)
                        emit_tile(f, shaped, a, b, c, row, row_count, *counts)
            if output.epilogue is not None:
                with f.loop(0, height) as i:
                    row = pixel + i * tiling.result_stride
                    output.write_row(f, sums + i * c_stride, row, left, right)


def _largest_tile(
    f: Builder,
    element: Type,
    sweep: Sweep,
    channels: int,
    panels: Panels,
    tiling: _Tiling,
    c_stride: Int,
) -> Tile:
    """Its loops run over the window's rows, its columns and the channels."""
    rows, columns, tap_size = sweep.rows, sweep.columns, channels * panels.width
    # Few channels make those loops so short that constant strides are worth a kernel of their own.
    is_generic = channels >= _FEW_CHANNELS or not tiling.heights

    def stride(elements: Int) -> Int:
        return as_dynamic(f, elements) if is_generic else elements

    line = columns.source_size * channels
    down = (stride(rows.source_step * line), stride(rows.tap_step * columns.window * tap_size))
    across = (stride(columns.source_step * channels), stride(columns.tap_step * tap_size))
    along = (1, panels.width)
    steps = (down, along) if _is_dense(columns) else (down, across, along)
    strides = (stride(tiling.source_stride * channels), stride(c_stride))
    return Tile(element, panels.rows, panels.width, *strides, steps, True, panels.rows)


def _is_dense(columns: AxisWalk) -> bool:
    """Whether a row's taps and their channels are consecutive, and so make a single loop."""
    return columns.source_step == columns.tap_step == 1


def _tiling(sweep: Sweep, max_rows: int, vectors: int) -> _Tiling:
    batch, rows, columns = sweep.batch, sweep.rows, sweep.columns
    max_images = min(max_rows, _MAX_IMAGES)

    def cost(pixels: Int, most: int) -> Int:
        """Of the tiles for so many pixels that use the same taps."""
        tiles = Split.at_most(pixels, most)
        return tiles.parts * greatest(tiles.longest * vectors, _SUMS_IN_FLIGHT)

    # Near an edge, only so many neighbours use the same taps, and they use about 3 in 4 of them.
    edge_run = ceil_div(columns.source_step, columns.advance)
    positions, interior = ceil_div(columns.positions, columns.period), columns.interior()
    edges = (positions - interior) * cost(edge_run, max_rows) // edge_run
    along_row = 4 * cost(interior, max_rows) + 3 * edges
    across_images = (3 * positions + interior) * cost(batch, max_images)
    is_across = across_images < batch * along_row
    images = Split.at_most(batch, choose(is_across, max_images, 1))
    max_span = choose(is_across, 1, max_rows)
    heights = None
    if isinstance(is_across, bool):
        heights = images.sizes() if is_across else _spans(columns, max_rows)
    return _Tiling(
        images.divided(),
        max_span,
        choose(is_across, rows.source_size * columns.source_size, columns.advance),
        choose(is_across, rows.positions * columns.positions, columns.period),
        heights,
    )


def _spans(walk: AxisWalk, max_span: int) -> list[int]:
    """The spans that `_each_tile` gives, for a walk of constant sizes."""
    spans: set[int] = set()
    x: Int
    for x in range(walk.period):
        while x < walk.positions:
            length = walk.run_length(x)
            spans.update(Split.at_most(length, max_span).sizes())
            x += length * walk.period
    return sorted(spans)


@contextmanager
def _each_tile(
    f: Builder, walk: AxisWalk, max_span: Int, share: Int, shares: Int
) -> Iterator[tuple[Int, Int, Reach]]:
    """Loops over one of the `shares` of a row's tiles: each one's position, span and reach.

    Each run of positions that use the same taps is cut into tiles of nearly equal spans.
    """
    with walk.each_run(f) as (start, length):
        source, tap, taps = walk.at(start)
        tiles = Split.at_most(length, max_span).divided()
        with f.loop(*Split(tiles.parts, shares).bounds(f, share)) as tile:
            skipped = tiles.start(f, tile)
            reach = Reach(source + skipped * walk.advance, tap, taps)
            yield start + skipped * walk.period, tiles.size(f, tile), reach


@contextmanager
def _each_part(f: Builder, rows: Int, terms: int) -> Iterator[tuple[Int, Int]]:
    """Loops over the parts of a window that are summed apart: their first row, and how many.

    A window of many terms is summed a row at a time, which loses fewer digits.
    """
    if terms <= MAX_BLOCK_TERMS:
        yield 0, rows
        return
    with f.loop(0, greatest(rows, 1)) as row:  # with no rows, one part still clears the sums
        yield row, least(rows, 1)

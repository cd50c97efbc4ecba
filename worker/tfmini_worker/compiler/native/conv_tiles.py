"""Sums each pixel's window times a packed filter, a register tile at a time.

The rows of a tile are pixels that use the same taps: neighbours in an image's row, or the same
pixel of several images, whichever wastes less. Tiles are given their strides at run time, so that
the layers of a network share a few tile kernels.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.epilogue import Output
from tfmini_worker.compiler.native.microkernel import Panels, Tile, emit_tile
from tfmini_worker.compiler.native.reduce import LONGEST_RUN
from tfmini_worker.compiler.native.splitting import Split, is_worth_sharing, specialize, unravel
from tfmini_worker.compiler.native.types import I64
from tfmini_worker.compiler.native.values import (
    Int,
    Value,
    ceil_div,
    choose,
    greatest,
    least,
    product,
)
from tfmini_worker.compiler.native.window import Sweep, Walk

_FILTER_BLOCK_BYTES = 256 * 1024  # stays in the second-level cache
_MOST_PANELS = 32
_MOST_IMAGES = 7  # images are often a multiple of 4 KiB apart, and a cache set has eight ways
_MOST_TILES_IN_A_TASK = 32  # so that a single long row can still be shared among threads
_SUMS_IN_FLIGHT = 8  # a tile with fewer waits for the multipliers, and is no faster


@dataclass(frozen=True)
class _Tiling:
    """Which pixels make up a tile. It has either one image or one position of a row."""

    images: Split
    most_span: Int  # positions of a row in a tile
    source_stride: Int  # from one pixel of a tile to the next, in pixels of the source...
    result_stride: Int  # ...and of the result
    heights: Sequence[int]  # how many pixels a tile may have


def emit_tiles(
    f: Builder,
    sweep: Sweep,
    source: Value,
    channels: int,
    filter: Value,
    panels: Panels,
    output: Output,
) -> None:
    """The filter is `[panel, rows, columns, the source's channels, column in panel]`."""
    element, rows, columns = source.type.element, sweep.rows, sweep.columns
    lanes, depth = f.target.lanes(element), sweep.window * channels
    tiling = _tiling(sweep, panels.rows, panels.width // lanes)
    tap_size, panel_size = channels * panels.width, depth * panels.width
    most_panels = min(_FILTER_BLOCK_BYTES // (panel_size * element.size), _MOST_PANELS)
    blocks = Split.at_most(panels.count, most_panels)
    line = columns.source_size * channels
    down = (rows.source_step * line, rows.tap_step * columns.window * tap_size)
    across = (columns.source_step * channels, columns.tap_step * tap_size)
    is_contiguous = across == (channels, tap_size)  # then taps and channels make one loop
    outer_steps = (down,) if is_contiguous else (down, across)
    steps = (*((_argument(f, a), _argument(f, b)) for a, b in outer_steps), (1, panels.width))
    a_row_stride = _argument(f, tiling.source_stride * channels)

    shares = ceil_div(columns.positions, _MOST_TILES_IN_A_TASK * tiling.most_span)
    grid = (blocks.parts, tiling.images.parts, rows.positions, shares)
    cycles = sweep.pixels * ceil_div(depth * panels.columns, 2 * lanes)
    with f.parallel(product(grid) * least(sweep.batch, 1), is_worth_sharing(cycles)) as task:
        block, group, y, share = unravel(task, grid)
        first_panel, end_panel = blocks.bounds(f, block)
        left, right = first_panel * panels.width, f.min(end_panel * panels.width, output.columns)
        image, images = tiling.images.start(f, group), tiling.images.size(f, group)
        source_y, tap_y, taps_y = rows.at(y)
        source_line = source + (image * rows.source_size + source_y) * line
        first_pixel = (image * rows.positions + y) * columns.positions
        with _each_tile(f, columns, tiling.most_span, share, shares) as (x, span):
            source_x, tap_x, taps_x = columns.at(x)
            counts = (taps_y, taps_x * channels) if is_contiguous else (taps_y, taps_x, channels)
            a = source_line + source_x * channels
            b = filter + (tap_y * columns.window + tap_x) * tap_size
            pixel, height = first_pixel + x, images * span
            if output.epilogue is None:
                c_stride = tiling.result_stride * output.columns
                sums = output.pointer + (pixel * output.columns + left)
            else:
                c_stride = min(panels.count, max(most_panels, 1)) * panels.width
                sums = f.scratch(element, max(tiling.heights) * c_stride)
            strides = (a_row_stride, _argument(f, c_stride))
            with f.loop(first_panel, end_panel) as panel:
                operands = (a, b + panel * panel_size, sums + (panel * panels.width - left))
                width = panels.width_of(f, panel)
                with _each_part(f, depth, operands, steps[0], counts) as arguments:
                    for tall in specialize(f, height, tiling.heights):
                        for wide in specialize(f, width, panels.widths):
                            tile = Tile(element, tall, wide, *strides, steps, True)
                            emit_tile(f, tile, *arguments[0], *arguments[1])
            if output.epilogue is not None:
                with f.loop(0, height) as i:
                    row = pixel + i * tiling.result_stride
                    output.write_row(f, sums + i * c_stride, row, left, right)


def _argument(f: Builder, stride: Int) -> Value:
    return f.coerce(stride, I64)


def _tiling(sweep: Sweep, most_rows: int, vectors: int) -> _Tiling:
    batch, rows, columns = sweep.batch, sweep.rows, sweep.columns
    most_images = min(most_rows, _MOST_IMAGES)

    def cost(pixels: Int, most: int) -> Int:
        """Of the tiles for so many pixels that use the same taps."""
        tiles = Split.at_most(pixels, most)
        return tiles.parts * greatest(tiles.longest * vectors, _SUMS_IN_FLIGHT)

    # Near an edge, only so many neighbours use the same taps, and they use about 3 in 4 of them.
    edge_run = ceil_div(columns.source_step, columns.advance)
    positions, interior = ceil_div(columns.positions, columns.period), columns.interior()
    edges = (positions - interior) * cost(edge_run, most_rows) // edge_run
    along_row = 4 * cost(interior, most_rows) + 3 * edges
    across_images = (3 * positions + interior) * cost(batch, most_images)
    is_across = across_images < batch * along_row
    images = Split.at_most(batch, choose(is_across, most_images, 1))
    most_span = choose(is_across, 1, most_rows)
    heights: Sequence[int] = range(1, most_rows + 1)
    if isinstance(is_across, bool):
        heights = images.sizes() if is_across else _spans(columns, most_rows)
    return _Tiling(
        images,
        most_span,
        choose(is_across, rows.source_size * columns.source_size, columns.advance),
        choose(is_across, rows.positions * columns.positions, columns.period),
        heights,
    )


def _spans(walk: Walk, most_span: int) -> list[int]:
    """The spans that `_each_tile` gives, for a walk of constant sizes."""
    spans: set[int] = set()
    x: Int
    for x in range(walk.period):
        while x < walk.positions:
            length = walk.run_length(x)
            spans.update(Split.at_most(length, most_span).sizes())
            x += length * walk.period
    return sorted(spans)


@contextmanager
def _each_tile(
    f: Builder, walk: Walk, most_span: Int, share: Int, shares: Int
) -> Iterator[tuple[Int, Int]]:
    """Loops over one of the `shares` of a row's tiles, giving each one's first position and span.

    Each run of positions that use the same taps is cut into tiles of nearly equal spans.
    """
    with f.loop(0, least(walk.period, walk.positions)) as phase:
        position = f.variable(phase)
        with f.forever() as leave:
            start = position.get()
            length = walk.run_length(start)
            tiles = ceil_div(length, most_span)
            span, longer = length // tiles, length % tiles  # not in the loop, as dividing is slow
            with f.loop(*Split(tiles, shares).bounds(f, share)) as tile:
                skipped = tile * span + f.min(tile, longer)
                yield start + skipped * walk.period, f.select(tile < longer, span + 1, span)
            position.set(start + length * walk.period)
            leave.when(position.get() >= walk.positions)


@contextmanager
def _each_part(
    f: Builder,
    terms: int,
    operands: tuple[Value, Value, Value],
    row_step: tuple[Int, Int],
    counts: Sequence[Int],
) -> Iterator[tuple[tuple[Value, Value, Value], Sequence[Int]]]:
    """A window of many terms is summed a row at a time, which loses fewer digits.

    Gives the operands of a tile, and then whether it accumulates and its counts.
    """
    if terms <= LONGEST_RUN:
        yield operands, (0, *counts)
        return
    (a, b, sums), (a_step, b_step), (rows, *others) = operands, row_step, counts
    with f.loop(0, f.max(rows, 1)) as row:  # with no rows, one call still clears the sums
        yield (a + row * a_step, b + row * b_step, sums), (row, f.min(rows, 1), *others)

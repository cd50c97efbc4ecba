"""NHWC convolution and the gradient of its input, straight from the images: no im2col, no padding.

Both are one computation with a different `Walk`. The rows of a tile are pixels that use the same
taps: neighbours in an image's row, or the same pixel of several images, whichever wastes less.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.epilogue import Epilogue, Output
from tfmini_worker.compiler.native.matmul import MatMul, emit_matmul, emit_pack_b
from tfmini_worker.compiler.native.microkernel import Panels, Tile, multiply_cycles, tile_kernel
from tfmini_worker.compiler.native.packing import pack_kernel
from tfmini_worker.compiler.native.reduce import LONGEST_RUN
from tfmini_worker.compiler.native.splitting import Split, specialize, tasks_for, unravel
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.types import Type
from tfmini_worker.compiler.native.values import Int, Value
from tfmini_worker.compiler.native.window import Axis, Walk, look_up

_FILTER_BLOCK_BYTES = 256 * 1024  # stays in the second-level cache
_MOST_PANELS = 32
_MOST_IMAGES = 7  # images are often a multiple of 4 KiB apart, and a cache set has eight ways
_MOST_TILES_IN_A_RUN = 32  # so that a single long row can still be shared among threads
_SUMS_IN_FLIGHT = 8  # a tile with fewer waits for the multipliers, and is no faster


@dataclass(frozen=True)
class Conv:
    """Images `[batch, rows, columns, in]` under a filter `[rows, columns, in, out]`; none empty."""

    element: Type
    batch: int
    rows: Axis
    columns: Axis
    in_channels: int
    out_channels: int

    def __post_init__(self) -> None:
        if 0 in (self.pixels, self.depth, self.out_channels, self.rows.inputs, self.columns.inputs):
            raise ValueError(f"{self} has an empty operand, so there is nothing to compile")

    @property
    def pixels(self) -> int:
        return self.batch * self.rows.outputs * self.columns.outputs

    @property
    def depth(self) -> int:
        """How many products make up one output."""
        return self.rows.window * self.columns.window * self.in_channels

    @property
    def is_pointwise(self) -> bool:
        """Whether it is a plain matrix product."""
        return self.rows.is_identity and self.columns.is_identity

    def cycles(self, target: Target) -> float:
        return multiply_cycles(target, self.element, self.pixels * self.depth * self.out_channels)


def conv_workspace_bytes(spec: Conv, target: Target) -> int:
    return _forward_product(spec).packed_b_bytes(target)


def emit_conv(
    f: Builder,
    spec: Conv,
    images: Value,
    filter: Value,
    result: Value,
    workspace: Value,
    epilogue: Epilogue | None = None,
) -> None:
    """Emits the convolution."""
    if spec.is_pointwise:
        emit_matmul(f, _forward_product(spec), images, filter, result, workspace, epilogue)
        return
    emit_pack_b(f, _forward_product(spec), filter, workspace)
    walks = (spec.rows.forward(), spec.columns.forward())
    output = Output(result, spec.out_channels, epilogue)
    _emit_windows(f, spec, *walks, images, spec.in_channels, workspace, output)


def input_gradient_workspace_bytes(spec: Conv, target: Target) -> int:
    return spec.rows.window * spec.columns.window * _backward_product(spec).packed_b_bytes(target)


def emit_conv_input_gradient(
    f: Builder,
    spec: Conv,
    filter: Value,
    gradient: Value,
    result: Value,
    workspace: Value,
    epilogue: Epilogue | None = None,
) -> None:
    """Emits the gradient of the images, given the `gradient` of the convolution's result."""
    if spec.is_pointwise:
        emit_matmul(f, _backward_product(spec), gradient, filter, result, workspace, epilogue)
        return
    panels = Panels.of(f.target, spec.element, spec.in_channels)
    pack = pack_kernel(f.target, spec.element, panels, spec.out_channels, True)
    taps, tap_size = spec.rows.window * spec.columns.window, spec.out_channels * panels.width
    with f.parallel(taps, tasks_for(spec.depth * spec.out_channels) > 1) as tap:
        matrix = filter + tap * (spec.in_channels * spec.out_channels)
        packed = f.cast(workspace, spec.element.pointer) + tap * tap_size
        f.call(pack, matrix, packed, taps * tap_size, spec.out_channels, 0, panels.count)
    walks = (spec.rows.backward(), spec.columns.backward())
    output = Output(result, spec.in_channels, epilogue)
    _emit_windows(f, spec, *walks, gradient, spec.out_channels, workspace, output)


def _forward_product(spec: Conv) -> MatMul:
    return MatMul(spec.element, spec.pixels, spec.out_channels, spec.depth)


def _backward_product(spec: Conv) -> MatMul:
    return MatMul(spec.element, spec.pixels, spec.in_channels, spec.out_channels, transpose_b=True)


class _Run(NamedTuple):
    """Tiles along a row that use the same taps, and cover `span` positions each."""

    position: int
    source: int
    tap: int
    taps: int
    tiles: int
    span: int


def _runs(walk: Walk, most_span: int) -> list[_Run]:
    runs = []
    for phase in range(walk.period):
        positions = range(phase, len(walk), walk.period)
        for _, alike in itertools.groupby(positions, lambda each: walk.reaches[each][1:]):
            remaining = list(alike)
            split, done = Split.at_most(len(remaining), most_span), 0
            shorter = split.parts * split.longest - split.total
            for span, tiles in (split.longest, split.parts - shorter), (split.longest - 1, shorter):
                for first in range(0, tiles, _MOST_TILES_IN_A_RUN):
                    count, position = min(tiles - first, _MOST_TILES_IN_A_RUN), remaining[done]
                    runs.append(_Run(position, *walk.reaches[position], count, span))
                    done += count * span
    return sorted(runs)


def _tiling(batch: int, walk: Walk, panels: Panels, vectors: int) -> tuple[Split, list[_Run]]:
    """Groups of images and runs of columns. One of the two is always cut into single items."""

    def cost(choice: tuple[Split, list[_Run]]) -> int:
        images, runs = choice
        return images.parts * sum(
            run.tiles * (run.taps + 1) * max(run.span * images.longest * vectors, _SUMS_IN_FLIGHT)
            for run in runs
        )

    along_rows = Split(batch, batch), _runs(walk, panels.rows)
    across_images = Split.at_most(batch, min(panels.rows, _MOST_IMAGES)), _runs(walk, 1)
    return min(along_rows, across_images, key=cost)


def _emit_windows(
    f: Builder,
    spec: Conv,
    rows: Walk,
    columns: Walk,
    source: Value,
    channels: int,
    workspace: Value,
    output: Output,
) -> None:
    """Sums, for every pixel of `output`, its window of `source` times the packed filter."""
    panels = Panels.of(f.target, spec.element, output.columns)
    images, runs = _tiling(
        spec.batch, columns, panels, panels.width // f.target.lanes(spec.element)
    )
    tap_size = channels * panels.width
    panel_size = rows.window * columns.window * tap_size
    most_panels = min(_FILTER_BLOCK_BYTES // (panel_size * spec.element.size), _MOST_PANELS)
    blocks = Split.at_most(panels.count, most_panels)
    line = columns.source_size * channels
    if images.longest > 1:
        heights, a_row_stride = images.sizes(), rows.source_size * line
        pixel_stride = len(rows) * len(columns)
    else:
        heights, a_row_stride = [run.span for run in runs], columns.advance * channels
        pixel_stride = columns.period
    down = (rows.source_step * line, rows.tap_step * columns.window * tap_size)
    across = (columns.source_step * channels, columns.tap_step * tap_size)
    is_contiguous = across == (channels, tap_size)  # then taps and channels make one loop
    steps = (down, (1, panels.width)) if is_contiguous else (down, across, (1, panels.width))

    grid = (blocks.parts, images.parts, len(rows), len(runs))
    with f.parallel(math.prod(grid), tasks_for(spec.cycles(f.target)) > 1) as task:
        block, group, y, run = unravel(task, grid)
        first_panel, end_panel = blocks.bounds(f, block)
        left, right = first_panel * panels.width, f.min(end_panel * panels.width, output.columns)
        source_y, tap_y, taps_y = rows.at(f, y)
        x, source_x, tap_x, taps_x, tiles, span = look_up(f, runs, run)
        image = images.start(f, group)
        height = images.size(f, group) if images.longest > 1 else span
        counts = (taps_y, taps_x * channels) if is_contiguous else (taps_y, taps_x, channels)
        a = source + ((image * rows.source_size + source_y) * line + source_x * channels)
        b = f.cast(workspace, spec.element.pointer) + (tap_y * columns.window + tap_x) * tap_size
        with f.loop(0, tiles) as index:
            a += index * span * (columns.advance * channels)
            pixel = (image * len(rows) + y) * len(columns) + x + index * span * columns.period
            if output.epilogue is None:
                c_stride = pixel_stride * output.columns
                sums = output.pointer + (pixel * output.columns + left)
            else:
                c_stride = blocks.longest * panels.width
                sums = f.scratch(spec.element, max(heights) * c_stride)
            with f.loop(first_panel, end_panel) as panel:
                operands = (a, b + panel * panel_size, sums + (panel * panels.width - left))
                panel_width = panels.width_of(f, panel)
                for tall in specialize(f, height, heights):
                    for wide in specialize(f, panel_width, panels.widths):
                        tile = Tile(spec.element, tall, wide, a_row_stride, c_stride, steps, True)
                        _sum_window(f, tile, operands, counts, panel_size // panels.width)
            if output.epilogue is not None:
                with f.loop(0, height) as i:
                    output.write_row(f, sums + i * c_stride, pixel + i * pixel_stride, left, right)


def _sum_window(
    f: Builder, tile: Tile, operands: Sequence[Value], counts: Sequence[Int], terms: int
) -> None:
    """A window of many terms is summed a row at a time, which loses fewer digits."""
    kernel = tile_kernel(f.target, tile)
    if terms <= LONGEST_RUN:
        f.call(kernel, *operands, 0, *counts)
        return
    (a, b, sums), (a_step, b_step), (rows, *others) = operands, tile.steps[0], counts
    with f.loop(0, f.max(rows, 1)) as row:  # with no rows, one call still clears the sums
        f.call(kernel, a + row * a_step, b + row * b_step, sums, row, f.min(rows, 1), *others)

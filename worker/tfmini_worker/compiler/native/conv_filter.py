"""The gradient of a convolution's filter.

For each tap it is a product of the images, transposed, and the result's gradient, summed over
pixels. A task takes one panel of output channels and a slice of the pixels, a cacheful at a time.
The slices' sums are then added in a fixed order, whichever threads made them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.conv import Conv
from tfmini_worker.compiler.native.epilogue import Epilogue, Output
from tfmini_worker.compiler.native.microkernel import Panels, Tile, tile_kernel
from tfmini_worker.compiler.native.packing import pack_kernel
from tfmini_worker.compiler.native.reduce import LONGEST_RUN
from tfmini_worker.compiler.native.splitting import Split, specialize, tasks_for, unravel
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.values import Int, Value, ceil_div
from tfmini_worker.compiler.native.window import Axis, look_up

_PATCH_BYTES = 16 * 1024  # of one panel of the gradient, which every tap then reads
_SUMS_BYTES = 32 << 20
_FEW_CHANNELS = 8


@dataclass(frozen=True)
class _Plan:
    panels: Panels
    patches: tuple[Split, Split, Split]  # images, rows and columns into what the cache holds
    slices: Split  # patches into tasks
    padded_width: int  # of the copy of the images that `_pad_rows` makes; 0 if there is none
    sums: int  # elements of the workspace that hold the slices' sums


def filter_gradient_workspace_bytes(spec: Conv, target: Target) -> int:
    plan = _plan(spec, target)
    padded = spec.batch * spec.rows.inputs * plan.padded_width * spec.in_channels
    return (plan.sums + padded) * spec.element.size


def multiplies_padding(spec: Conv, target: Target) -> bool:
    """Whether zeros stand in for padding, which is right only if the gradient is finite."""
    return _plan(spec, target).padded_width > spec.columns.inputs


def emit_conv_filter_gradient(
    f: Builder,
    spec: Conv,
    images: Value,
    gradient: Value,
    result: Value,
    workspace: Value,
    epilogue: Epilogue | None = None,
) -> None:
    """Emits the gradient of the filter, given the `gradient` of the convolution's result."""
    plan, sums = _plan(spec, f.target), f.cast(workspace, spec.element.pointer)
    if plan.padded_width:
        _pad_rows(f, spec, plan.padded_width, images, sums + plan.sums)
        images = sums + plan.sums
    grid = (plan.slices.parts, plan.panels.count)
    with f.parallel(math.prod(grid), tasks_for(spec.cycles(f.target)) > 1) as task:
        part, panel = unravel(task, grid)
        first, end = plan.slices.bounds(f, part)
        own = sums + task * (spec.depth * plan.panels.width)
        with f.loop(first, end) as patch:
            _add_patch(f, spec, plan, images, gradient, own, patch, panel, accumulate=patch - first)
    _add_slices(f, spec, plan, sums, Output(result, spec.out_channels, epilogue))


def _plan(spec: Conv, target: Target) -> _Plan:
    panels = Panels.of(target, spec.element, spec.out_channels)
    room = _PATCH_BYTES // (panels.width * spec.element.size)
    columns = Split.at_most(spec.columns.outputs, room)
    rows = Split.at_most(spec.rows.outputs, room // columns.longest)
    images = Split.at_most(spec.batch, room // (columns.longest * spec.rows.outputs))
    patches = images.parts * rows.parts * columns.parts
    wanted = ceil_div(2 * tasks_for(spec.cycles(target)), panels.count)
    wanted = max(wanted, patches // LONGEST_RUN + 1)  # a slice adds its patches one by one
    affordable = ceil_div(_SUMS_BYTES, spec.depth * panels.padded * spec.element.size)
    slices = Split(patches, min(patches, wanted, affordable))
    axis, padded_width = spec.columns, 0
    if spec.in_channels < _FEW_CHANNELS and axis.window > 1 and axis.dilation == 1:
        padded_width = max(
            (axis.outputs - 1) * axis.stride + axis.window, axis.padding + axis.inputs
        )
    sums = slices.parts * spec.depth * panels.padded
    return _Plan(panels, (images, rows, columns), slices, padded_width, sums)


def _pad_rows(f: Builder, spec: Conv, width: int, images: Value, padded: Value) -> None:
    channels, lines = spec.in_channels, spec.batch * spec.rows.inputs
    before, inside = spec.columns.padding * channels, spec.columns.inputs * channels
    with f.parallel(lines, tasks_for(lines * width * channels / 4) > 1) as line:
        start = padded + line * (width * channels)
        f.clear(start, before)
        f.copy(start + before, images + line * inside, inside)
        f.clear(start + (before + inside), width * channels - before - inside)


def _add_patch(
    f: Builder,
    spec: Conv,
    plan: _Plan,
    images: Value,
    gradient: Value,
    sums: Value,
    patch: Value,
    panel: Int,
    accumulate: Value,
) -> None:
    panels, rows, columns, channels = plan.panels, spec.rows, spec.columns, spec.in_channels
    if plan.padded_width:
        # A few channels cannot fill a tile. But once rows are padded, the taps along a row and
        # their channels are consecutive numbers, which can: they act as one tap of many channels.
        channels *= columns.window
        columns = replace(columns, inputs=plan.padded_width, window=1, padding=0)
    indices = unravel(patch, [split.parts for split in plan.patches])
    image, top, left = (split.start(f, i) for split, i in zip(plan.patches, indices))
    count, height, width = (split.size(f, i) for split, i in zip(plan.patches, indices))

    # A patch is consecutive pixels, as it takes part of an axis only after whole later axes.
    packed = f.scratch(spec.element, math.prod(s.longest for s in plan.patches) * panels.width)
    pack = pack_kernel(f.target, spec.element, panels, spec.out_channels, False)
    pixel = (image * rows.outputs + top) * columns.outputs + left
    corner = gradient + pixel * spec.out_channels
    f.call(pack, corner, packed, 0, count * height * width, panel, panel + 1)

    line = columns.inputs * spec.in_channels
    steps = (
        (rows.inputs * line, rows.outputs * columns.outputs * panels.width),
        (rows.stride * line, columns.outputs * panels.width),
        (columns.stride * spec.in_channels, panels.width),
    )
    tiles = Split.at_most(channels, panels.rows)
    with f.loop(0, tiles.parts) as index, f.loop(0, rows.window) as tap_y:
        channel, size = tiles.start(f, index), tiles.size(f, index)
        y, source_y, count_y = _inside(f, rows, tap_y, top, height)
        with f.loop(0, columns.window) as tap_x:
            x, source_x, count_x = _inside(f, columns, tap_x, left, width)
            a = images + ((image * rows.inputs + source_y) * line + source_x * spec.in_channels)
            b = packed + ((y - top) * columns.outputs + x - left) * panels.width
            c = sums + ((tap_y * columns.window + tap_x) * channels + channel) * panels.width
            for tall in specialize(f, size, tiles.sizes()):
                tile = Tile(spec.element, tall, panels.width, 1, panels.width, steps, True)
                kernel = tile_kernel(f.target, tile)
                f.call(kernel, a + channel, b, c, accumulate, count, count_y, count_x)


def _inside(f: Builder, axis: Axis, tap: Value, start: Int, size: Int) -> tuple[Int, Int, Int]:
    """Of `size` outputs from `start`, those where `tap` is no padding: first, its input, count."""
    ranges = [axis.outputs_inside(each) for each in range(axis.window)]
    low, high = look_up(f, [(each.start, each.stop) for each in ranges], tap)
    first = f.max(low, start)
    source = first * axis.stride + tap * axis.dilation - axis.padding
    return first, source, f.min(high, start + size) - first


def _add_slices(f: Builder, spec: Conv, plan: _Plan, sums: Value, output: Output) -> None:
    lanes, panels = f.target.lanes(spec.element), plan.panels
    with f.parallel(spec.depth, tasks_for(plan.sums / 4) > 1) as row:
        for column, count in f.chunks(spec.out_channels, lanes):
            assert isinstance(count, int)
            first = sums + (
                (column // panels.width * spec.depth + row) * panels.width + column % panels.width
            )
            total = f.variable(f.load(first, lanes, count))
            with f.loop(1, plan.slices.parts) as part:
                total.set(
                    total.get() + f.load(first + part * (spec.depth * panels.padded), lanes, count)
                )
            output.write(f, total.get(), row, column, count)

"""The gradient of a convolution's filter.

For each tap it is a product of the images, transposed, and the result's gradient, summed over
pixels. A task takes one panel of output channels and a slice of the pixels, a cacheful at a time.
The slices' sums are then added in a fixed order, whichever threads made them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from tfmini_worker.compiler.native.builder import Builder, Workspace
from tfmini_worker.compiler.native.conv import Conv
from tfmini_worker.compiler.native.conv_thin import is_thin
from tfmini_worker.compiler.native.epilogue import Epilogue, KernelOutput
from tfmini_worker.compiler.native.microkernel import Panels, Tile, emit_tile
from tfmini_worker.compiler.native.outlining import as_dynamic
from tfmini_worker.compiler.native.packing import Packing
from tfmini_worker.compiler.native.splitting import (
    Split,
    should_parallelize,
    specialize,
    tasks_for,
    unravel,
)
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.types import F64
from tfmini_worker.compiler.native.values import Condition, Int, Value, ceil_div, greatest, least
from tfmini_worker.compiler.native.window import WindowAxis
from tfmini_worker.numerics.summation import MAX_BLOCK_TERMS

_PATCH_BYTES = 16 * 1024  # of one panel of the gradient, which every tap then reads
_SUMS_BYTES = 32 << 20
_FEW_CHANNELS = 8


@dataclass(frozen=True)
class _Plan:
    panels: Panels
    patches: tuple[Split, Split, Split]  # images, rows and columns into what the cache holds
    slices: Split  # patches into tasks
    is_parallel: Condition


def emit_conv_filter_gradient(
    f: Builder,
    spec: Conv,
    images: Value,
    gradient: Value,
    result: Value,
    workspace: Workspace,
    epilogue: Epilogue | None = None,
) -> None:
    """Emits the gradient of the filter, given the `gradient` of the convolution's result."""
    output = KernelOutput(result, spec.out_channels, epilogue)
    can_mirror = spec.rows.stride == spec.columns.stride == 1 and not spec.is_pointwise
    if can_mirror and is_thin(spec.in_channels, spec.out_channels, f.target.lanes(spec.element)):
        _emit_mirrored(f, spec, images, gradient, output, workspace)
    else:
        _emit_products(f, spec, images, gradient, output, workspace)


def _emit_mirrored(
    f: Builder,
    spec: Conv,
    images: Value,
    gradient: Value,
    output: KernelOutput,
    workspace: Workspace,
) -> None:
    """Swaps the roles of images and gradient, so that the one with more channels fills vectors."""
    inputs, outputs = spec.in_channels, spec.out_channels
    axes = (spec.rows.mirrored(), spec.columns.mirrored())
    mirrored = Conv(spec.element, spec.batch, *axes, outputs, inputs)
    swapped = workspace(spec.element, spec.depth * outputs)
    _emit_products(f, mirrored, gradient, images, KernelOutput(swapped, inputs, None), workspace)
    with f.loop(0, spec.window) as tap, f.loop(0, inputs) as row:
        first = swapped + ((spec.window - 1 - tap) * (outputs * inputs) + row)
        vector = f.const(spec.element.vector(f.target.lanes(spec.element)), 0)
        for column in range(outputs):
            vector = f.insert(vector, column, f.load(first + column * inputs))
        output.write(f, vector, tap * inputs + row, 0, outputs)


def _emit_products(
    f: Builder,
    spec: Conv,
    images: Value,
    gradient: Value,
    output: KernelOutput,
    workspace: Workspace,
) -> None:
    plan, lanes = _plan(spec, f.target), f.target.lanes(spec.element)
    panels, slices, slice_size = plan.panels, plan.slices, spec.depth * plan.panels.padded
    sums = workspace(spec.element, slices.parts * slice_size)
    source, columns, channels = images, spec.columns, spec.in_channels
    is_padded = channels < _FEW_CHANNELS and columns.window > 1 and columns.dilation == 1
    if is_padded:
        # A few channels cannot fill a tile. But once rows are padded, the taps along a row and
        # their channels are consecutive numbers, which can: they act as one tap of many channels.
        width = (columns.outputs - 1) * columns.stride + columns.window
        source, channels = _pad_rows(f, spec, width, images, workspace), channels * columns.window
        columns = replace(columns, inputs=width, window=1, padding=0)
    seen = replace(spec, columns=columns)

    with f.parallel(slices.parts * panels.count, plan.is_parallel) as task:
        part, panel = unravel(task, (slices.parts, panels.count))
        first, end = slices.bounds(f, part)
        own = sums + task * (spec.depth * panels.width)
        with f.loop(first, end) as patch:
            _add_patch(f, seen, channels, plan, source, gradient, own, patch, panel, patch - first)

    with f.parallel(spec.depth, should_parallelize(slices.parts * slice_size // 4)) as row:
        for column, count in f.chunks(spec.out_channels, lanes):
            panel, skip = column // panels.width, column % panels.width
            partial = sums + ((panel * spec.depth + row) * panels.width + skip)
            total = f.variable(f.load(partial, lanes, count))
            with f.loop(1, slices.parts) as part:
                total.set(total.get() + f.load(partial + part * slice_size, lanes, count))
            if is_padded:  # a zero of padding times an infinite gradient made a NaN
                with f.when(f.any_lane(total.get().ne(total.get()))):
                    total.set(_sum_directly(f, spec, images, gradient + column, row, count))
            output.write(f, total.get(), row, column, count)


def _plan(spec: Conv, target: Target) -> _Plan:
    panels = Panels.of(target, spec.element, spec.out_channels)
    capacity = _PATCH_BYTES // (panels.width * spec.element.size)
    columns = Split.at_most(spec.columns.outputs, capacity)
    rows = Split.at_most(spec.rows.outputs, capacity // columns.longest)
    images = Split.at_most(spec.batch, capacity // (columns.longest * spec.rows.outputs))
    patches = images.parts * rows.parts * columns.parts
    cycles = spec.pixels * ceil_div(spec.depth * spec.out_channels, 2 * target.lanes(spec.element))
    wanted = ceil_div(2 * tasks_for(cycles), panels.count)
    wanted = greatest(wanted, patches // MAX_BLOCK_TERMS + 1)  # a slice adds its patches one by one
    affordable = ceil_div(_SUMS_BYTES, spec.depth * panels.padded * spec.element.size)
    slices = Split(patches, least(least(patches, wanted), affordable))
    splits = (images.divided(), rows.divided(), columns.divided())
    return _Plan(panels, splits, slices, should_parallelize(cycles))


def _pad_rows(f: Builder, spec: Conv, width: Int, images: Value, workspace: Workspace) -> Value:
    """A copy of the images whose rows start at the first window, and are `width` pixels long."""
    axis, channels, lines = spec.columns, spec.in_channels, spec.batch * spec.rows.inputs
    start = least(greatest(axis.padding, 0), width) * channels
    stop = least(greatest(axis.padding + axis.inputs, 0), width) * channels
    length = width * channels
    padded = workspace(spec.element, lines * length)
    with f.parallel(lines, should_parallelize(lines * length // 4)) as line:
        copy = padded + line * length
        origin = images + (line * axis.inputs - axis.padding) * channels
        f.clear(copy, start)
        f.copy(copy + start, origin + start, stop - start)
        f.clear(copy + stop, length - stop)
    return padded


def _add_patch(
    f: Builder,
    spec: Conv,
    channels: int,
    plan: _Plan,
    images: Value,
    gradient: Value,
    sums: Value,
    patch: Value,
    panel: Int,
    accumulate: Value,
) -> None:
    """Each tap reads `channels` consecutive numbers of the images, which may span pixels."""
    panels, rows, columns = plan.panels, spec.rows, spec.columns
    indices = unravel(patch, [split.parts for split in plan.patches])
    image, top, left = (split.start(f, i) for split, i in zip(plan.patches, indices))
    count, height, width = (split.size(f, i) for split, i in zip(plan.patches, indices))

    # A patch is consecutive pixels, as it takes part of an axis only after whole later axes.
    packed = f.scratch(spec.element, _PATCH_BYTES // spec.element.size)
    packing = Packing(panels, spec.out_channels, transposed=False)
    pixel = (image * rows.outputs + top) * columns.outputs + left
    corner = gradient + pixel * spec.out_channels
    packing.emit(f, corner, packed, 0, count * height * width, panel, panel + 1)

    # Steps that vary from layer to layer are made arguments, so that layers share tile kernels.
    line, packed_line = columns.inputs * spec.in_channels, columns.outputs * panels.width
    steps = (
        (as_dynamic(f, rows.inputs * line), as_dynamic(f, rows.outputs * packed_line)),
        (as_dynamic(f, rows.stride * line), as_dynamic(f, packed_line)),
        (as_dynamic(f, columns.stride * spec.in_channels), panels.width),
    )
    tiles = Split.at_most(channels, panels.rows)
    with f.loop(0, tiles.parts) as index, f.loop(0, rows.window) as tap_y:
        channel, size = tiles.start(f, index), tiles.size(f, index)
        y, count_y = _inside(rows, tap_y, top, height)
        source_line = images + (image * rows.inputs + rows.input_of(y, tap_y)) * line
        with f.loop(0, columns.window) as tap_x:
            x, count_x = _inside(columns, tap_x, left, width)
            a = source_line + (columns.input_of(x, tap_x) * spec.in_channels + channel)
            b = packed + ((y - top) * packed_line + (x - left) * panels.width)
            c = sums + ((tap_y * columns.window + tap_x) * channels + channel) * panels.width
            for tall in specialize(f, size, tiles.sizes()):
                tile = Tile(spec.element, tall, panels.width, 1, panels.width, steps, True)
                emit_tile(f, tile, a, b, c, accumulate, count, count_y, count_x)


def _inside(axis: WindowAxis, tap: Value, start: Int, size: Int) -> tuple[Int, Int]:
    """Of `size` outputs from `start`, those where `tap` is no padding: the first, and how many."""
    low, high = axis.outputs_inside(tap)
    first = greatest(low, start)
    return first, least(high, start + size) - first


def _sum_directly(
    f: Builder, spec: Conv, images: Value, gradient: Value, row: Value, count: Int
) -> Value:
    """One vector of the result, slowly and without padding. `gradient` points to its column."""
    lanes, rows, columns = f.target.lanes(spec.element), spec.rows, spec.columns
    tap_y, tap_x, channel = unravel(row, (rows.window, columns.window, spec.in_channels))
    zero = f.const(F64.vector(lanes), 0)
    total = f.variable(zero)
    with f.loop(0, spec.batch) as image, f.loop(*rows.outputs_inside(tap_y)) as y:
        source_line = (image * rows.inputs + rows.input_of(y, tap_y)) * columns.inputs
        line, line_total = (image * rows.outputs + y) * columns.outputs, f.variable(zero)
        with f.loop(*columns.outputs_inside(tap_x)) as x:
            source = source_line + columns.input_of(x, tap_x)
            factor = f.load(images + (source * spec.in_channels + channel))
            terms = f.load(gradient + (line + x) * spec.out_channels, lanes, count) * factor
            line_total.set(line_total.get() + f.cast(terms, F64))
        total.set(total.get() + line_total.get())
    return f.cast(total.get(), spec.element)

"""Depthwise convolution of NHWC images, and its gradients.

The filter is `[rows, columns, in, multiplier]`, and input channel `c` feeds the output channels
from `c * multiplier`. A `Conv` describes it, with `out_channels = in_channels * multiplier`.
"""

from __future__ import annotations

from collections.abc import Iterator

from tfmini_worker.compiler.native.builder import Builder, Workspace
from tfmini_worker.compiler.native.conv import Conv
from tfmini_worker.compiler.native.epilogue import Epilogue, KernelOutput
from tfmini_worker.compiler.native.splitting import Split, tasks_for, unravel
from tfmini_worker.compiler.native.stencil import ChannelRange, channel_blocks, each_pixel
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.values import Int, Value, ceil_div, greatest, least
from tfmini_worker.numerics.summation import BLOCK_TERMS, MAX_BLOCK_TERMS


def emit_depthwise(
    f: Builder,
    spec: Conv,
    images: Value,
    filter: Value,
    result: Value,
    workspace: Workspace,
    epilogue: Epilogue | None = None,
) -> None:
    lanes, output = f.target.lanes(spec.element), KernelOutput(result, spec.out_channels, epilogue)
    zero = f.const(spec.element.vector(lanes), 0)
    with each_pixel(f, spec.forward(), spec.out_channels) as pixel:
        for block in _output_blocks(f, spec):
            totals = [f.variable(zero) for _ in block]
            for tap in pixel.taps(f):
                weights = filter + tap.number * spec.out_channels
                for part, total in zip(block, totals):
                    x = _inputs(f, spec, images, tap.source, part)
                    total.set(f.fma(x, f.load(weights + part.first, lanes, part.used), total.get()))
            for (first, used), total in zip(block, totals):
                output.write(f, total.get(), pixel.index, first, used)


def emit_depthwise_input_gradient(
    f: Builder,
    spec: Conv,
    filter: Value,
    gradient: Value,
    result: Value,
    workspace: Workspace,
    epilogue: Epilogue | None = None,
) -> None:
    lanes, output = f.target.lanes(spec.element), KernelOutput(result, spec.in_channels, epilogue)
    zero, multiplier = f.const(spec.element.vector(lanes), 0), _multiplier(spec)
    with each_pixel(f, spec.backward(), spec.out_channels) as pixel:

        def sums(block: list[ChannelRange]) -> list[Value]:
            totals = [f.variable(zero) for _ in block]
            for tap in pixel.taps(f):
                weights = filter + tap.number * spec.out_channels
                parts = gradient + tap.source * spec.out_channels
                for (first, used), total in zip(block, totals):
                    part = f.load(parts + first, lanes, used)
                    total.set(f.fma(part, f.load(weights + first, lanes, used), total.get()))
            return [total.get() for total in totals]

        if multiplier == 1:
            for block in channel_blocks(f, spec.in_channels, lanes):
                for (first, used), vector in zip(block, sums(block)):
                    output.write(f, vector, pixel.index, first, used)
            return
        by_output = f.scratch(spec.element, lanes * multiplier)
        for channel, count in f.chunks(spec.in_channels, lanes):
            assert isinstance(count, int)
            for block in channel_blocks(f, count * multiplier, lanes):
                shifted = [
                    ChannelRange(channel * multiplier + first, used) for first, used in block
                ]
                for (first, _), vector in zip(block, sums(shifted)):
                    f.store(vector, by_output + first)
            total = f.variable(zero)
            with f.loop(0, multiplier) as copy:
                picked = zero
                for lane in range(count):
                    picked = f.insert(picked, lane, f.load(by_output + copy + lane * multiplier))
                total.set(total.get() + picked)
            output.write(f, total.get(), pixel.index, channel, count)


def emit_depthwise_filter_gradient(
    f: Builder,
    spec: Conv,
    images: Value,
    gradient: Value,
    result: Value,
    workspace: Workspace,
    epilogue: Epilogue | None = None,
) -> None:
    """Each task sums a slice of the rows, and the slices are added in a fixed order."""
    lanes, slices = f.target.lanes(spec.element), _slices(spec, f.target)
    size = _filter_size(spec)
    sums = workspace(spec.element, slices.parts * size)
    with f.parallel(slices.parts, slices.parts > 1) as part:
        f.clear(sums + part * size, size)
        with f.loop(*slices.bounds(f, part)) as line:
            _add_line(f, spec, images, gradient, sums + part * size, line)
    multiplier = _multiplier(spec)
    output, step = KernelOutput(result, multiplier, epilogue), min(lanes, multiplier)
    with f.loop(0, size // multiplier) as row:
        for column, count in f.chunks(multiplier, step):
            assert isinstance(count, int)
            total = f.variable(f.const(spec.element.vector(lanes), 0))
            with f.loop(0, slices.parts) as part:
                total.set(
                    total.get()
                    + f.load(sums + (part * size + row * multiplier + column), lanes, count)
                )
            output.write(f, total.get(), row, column, count)


def _add_line(
    f: Builder, spec: Conv, images: Value, gradient: Value, sums: Value, line: Value
) -> None:
    lanes, rows, columns = f.target.lanes(spec.element), spec.rows, spec.columns
    image, y = unravel(line, (spec.batch, rows.outputs))
    top, first_tap, taps = rows.forward().at(y)
    with f.loop(0, taps) as i, f.loop(0, columns.window) as tap_x:
        low, high = columns.outputs_inside(tap_x)
        source_line = image * rows.inputs + top + i * rows.dilation
        origin = source_line * columns.inputs + columns.input_of(0, tap_x)
        own = sums + ((first_tap + i) * columns.window + tap_x) * spec.out_channels
        for block in _output_blocks(f, spec):
            with f.loop(low, high, BLOCK_TERMS) as left:
                totals = [f.variable(f.const(spec.element.vector(lanes), 0)) for _ in block]
                with f.loop(left, f.min(left + BLOCK_TERMS, high)) as x:
                    pixel = gradient + (line * columns.outputs + x) * spec.out_channels
                    for part, total in zip(block, totals):
                        inputs = _inputs(f, spec, images, origin + x * columns.stride, part)
                        weights = f.load(pixel + part.first, lanes, part.used)
                        total.set(f.fma(inputs, weights, total.get()))
                for (first, used), total in zip(block, totals):
                    f.store(f.load(own + first, lanes, used) + total.get(), own + first, used)


def _multiplier(spec: Conv) -> int:
    return spec.out_channels // spec.in_channels


def _filter_size(spec: Conv) -> int:
    return spec.depth * _multiplier(spec)


def _slices(spec: Conv, target: Target) -> Split:
    lines = spec.batch * spec.rows.outputs
    tasks = tasks_for(spec.pixels * _filter_size(spec) // target.lanes(spec.element))
    runs = lines * ceil_div(spec.columns.outputs, BLOCK_TERMS)  # which a slice adds one by one
    return Split(lines, greatest(least(lines, greatest(tasks, runs // MAX_BLOCK_TERMS + 1)), 1))


def _output_blocks(f: Builder, spec: Conv) -> Iterator[list[ChannelRange]]:
    """Covers the output channels with vectors of whole input channels, or of part of one."""
    lanes, multiplier = f.target.lanes(spec.element), _multiplier(spec)
    if multiplier <= lanes:
        yield from channel_blocks(f, spec.out_channels, lanes // multiplier * multiplier)
        return
    with f.loop(0, spec.out_channels, multiplier) as start:
        for block in channel_blocks(f, multiplier, lanes):
            yield [ChannelRange(start + first, used) for first, used in block]


def _inputs(f: Builder, spec: Conv, images: Value, pixel: Int, part: ChannelRange) -> Value:
    """For each output channel of `part`, the input channel that feeds it."""
    lanes, multiplier = f.target.lanes(spec.element), _multiplier(spec)
    pointer = images + pixel * spec.in_channels + part.first // multiplier
    if multiplier > lanes:
        return f.splat(f.load(pointer), lanes)
    loaded = f.load(pointer, lanes, part.used // multiplier)
    return f.shuffle(loaded, [lane // multiplier for lane in range(lanes)])

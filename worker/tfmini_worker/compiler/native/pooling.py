"""Max and average pooling of NHWC images, and their gradients.

Padding takes no part: it never wins a maximum and is not counted in an average. A window's
maximum is its first NaN if it has one, and else its first greatest element, which alone gets the
gradient. Gradients are gathered by each input, so threads never write to the same place.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from tfmini_worker.compiler.native.builder import Builder, Workspace
from tfmini_worker.compiler.native.epilogue import Epilogue, KernelOutput
from tfmini_worker.compiler.native.stencil import channel_blocks, each_pixel
from tfmini_worker.compiler.native.types import I32, I64, U8, Type
from tfmini_worker.compiler.native.values import Int, Value
from tfmini_worker.compiler.native.window import Windows


@dataclass(frozen=True)
class PoolSpec(Windows):
    """Pooling over images `[batch, rows, columns, channels]`."""

    channels: int


def emit_max_pool(
    f: Builder,
    spec: PoolSpec,
    images: Value,
    result: Value,
    workspace: Workspace,
    epilogue: Epilogue | None = None,
) -> None:
    lanes, output = f.target.lanes(spec.element), KernelOutput(result, spec.channels, epilogue)
    lowest = f.const(spec.element.vector(lanes), -math.inf)
    with each_pixel(f, spec.forward(), spec.channels) as pixel:
        for block in channel_blocks(f, spec.channels, lanes):
            greatest = [f.variable(lowest) for _ in block]
            for tap in pixel.taps(f):
                inputs = images + tap.source * spec.channels
                for (first, used), best in zip(block, greatest):
                    x = f.load(inputs + first, lanes, used)
                    best.set(f.select(x.ne(x), x, f.select(x > best.get(), x, best.get())))
            for (first, used), best in zip(block, greatest):
                output.write(f, best.get(), pixel.index, first, used)


def emit_max_pool_gradient(
    f: Builder,
    spec: PoolSpec,
    images: Value,
    gradient: Value,
    result: Value,
    workspace: Workspace,
    epilogue: Epilogue | None = None,
) -> None:
    lanes, output = f.target.lanes(spec.element), KernelOutput(result, spec.channels, epilogue)
    winners = workspace(U8 if spec.window <= 256 else I32, spec.pixels * spec.channels)
    _find_winners(f, spec, images, winners)
    zero = f.const(spec.element.vector(lanes), 0)
    with each_pixel(f, spec.backward(), spec.channels) as pixel:
        for block in channel_blocks(f, spec.channels, lanes):
            totals = [f.variable(zero) for _ in block]
            for tap in pixel.taps(f):
                mine, window = _spread(f, spec, tap.number), tap.source * spec.channels
                for (first, used), total in zip(block, totals):
                    winner = f.load(winners + window + first, lanes, used)
                    won = f.cast(winner, mine.type.scalar).eq(mine)
                    part = f.load(gradient + window + first, lanes, used)
                    total.set(total.get() + f.select(won, part, 0))
            for (first, used), total in zip(block, totals):
                output.write(f, total.get(), pixel.index, first, used)


def _find_winners(f: Builder, spec: PoolSpec, images: Value, winners: Value) -> None:
    """Stores which tap holds the maximum, for each window and channel."""
    lanes = f.target.lanes(spec.element)
    lowest = f.const(spec.element.vector(lanes), -math.inf)
    with each_pixel(f, spec.forward(), spec.channels) as pixel:
        for block in channel_blocks(f, spec.channels, lanes):
            greatest = [f.variable(lowest) for _ in block]
            leaders = [f.variable(_spread(f, spec, pixel.first_tap)) for _ in block]
            for tap in pixel.taps(f):
                inputs, mine = images + tap.source * spec.channels, _spread(f, spec, tap.number)
                for (first, used), best, leader in zip(block, greatest, leaders):
                    x, old = f.load(inputs + first, lanes, used), best.get()
                    wins = ~(x <= old) & old.eq(old)
                    best.set(f.select(wins, x, old))
                    leader.set(f.select(wins, mine, leader.get()))
            for (first, used), leader in zip(block, leaders):
                narrow = f.cast(leader.get(), winners.type.element)
                f.store(narrow, winners + pixel.index * spec.channels + first, used)


def _spread(f: Builder, spec: PoolSpec, tap: Int) -> Value:
    """`tap` in every lane, as wide as an element so that one mask selects among both."""
    wide = f.cast(f.coerce(tap, I64), Type("int", spec.element.bits))
    return f.splat(wide, f.target.lanes(spec.element))


def emit_average_pool(
    f: Builder,
    spec: PoolSpec,
    images: Value,
    result: Value,
    workspace: Workspace,
    epilogue: Epilogue | None = None,
) -> None:
    lanes, output = f.target.lanes(spec.element), KernelOutput(result, spec.channels, epilogue)
    zero = f.const(spec.element.vector(lanes), 0)
    with each_pixel(f, spec.forward(), spec.channels) as pixel:
        size = f.cast(f.coerce(pixel.tap_count, I64), spec.element)
        for block in channel_blocks(f, spec.channels, lanes):
            totals = [f.variable(zero) for _ in block]
            for tap in pixel.taps(f):
                inputs = images + tap.source * spec.channels
                for (first, used), total in zip(block, totals):
                    total.set(total.get() + f.load(inputs + first, lanes, used))
            for (first, used), total in zip(block, totals):
                output.write(f, total.get() / size, pixel.index, first, used)


def emit_average_pool_gradient(
    f: Builder,
    spec: PoolSpec,
    gradient: Value,
    result: Value,
    workspace: Workspace,
    epilogue: Epilogue | None = None,
) -> None:
    lanes, output = f.target.lanes(spec.element), KernelOutput(result, spec.channels, epilogue)
    zero, windows = f.const(spec.element.vector(lanes), 0), spec.forward()
    with each_pixel(f, spec.backward(), spec.channels) as pixel:
        for block in channel_blocks(f, spec.channels, lanes):
            totals = [f.variable(zero) for _ in block]
            for tap in pixel.taps(f):
                size = windows.rows.at(tap.row).taps * windows.columns.at(tap.column).taps
                share = 1 / f.cast(f.coerce(size, I64), spec.element)
                parts = gradient + tap.source * spec.channels
                for (first, used), total in zip(block, totals):
                    total.set(f.fma(f.load(parts + first, lanes, used), share, total.get()))
            for (first, used), total in zip(block, totals):
                output.write(f, total.get(), pixel.index, first, used)

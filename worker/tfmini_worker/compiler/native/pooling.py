"""Max and average pooling of NHWC images, and their gradients.

Padding takes no part: it never wins a maximum and is not counted in an average. A window's
maximum is its first NaN if it has one, and else its first greatest element, which alone gets the
gradient. Gradients are gathered by each input, so threads never write to the same place.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.epilogue import Epilogue, Output
from tfmini_worker.compiler.native.splitting import unravel
from tfmini_worker.compiler.native.stencil import channel_blocks, each_pixel
from tfmini_worker.compiler.native.types import I32, I64, U8, Type
from tfmini_worker.compiler.native.values import Int, Value
from tfmini_worker.compiler.native.window import Axis, look_up


@dataclass(frozen=True)
class Pool:
    """Pooling over images `[batch, rows, columns, channels]`."""

    element: Type
    batch: int
    rows: Axis
    columns: Axis
    channels: int


def emit_max_pool(
    f: Builder, spec: Pool, images: Value, result: Value, epilogue: Epilogue | None = None
) -> None:
    lanes, output = f.target.lanes(spec.element), Output(result, spec.channels, epilogue)
    lowest = f.const(spec.element.vector(lanes), -math.inf)
    with each_pixel(
        f, spec.batch, spec.rows.forward(), spec.columns.forward(), spec.channels
    ) as pixel:
        for block in channel_blocks(f, spec.channels, lanes):
            greatest = [f.variable(lowest) for _ in block]
            for source, _ in pixel.taps(f):
                for (first, used), best in zip(block, greatest):
                    x = f.load(images + source * spec.channels + first, lanes, used)
                    best.set(f.select(x.ne(x), x, f.select(x > best.get(), x, best.get())))
            for (first, used), best in zip(block, greatest):
                output.write(f, best.get(), pixel.index, first, used)


def max_pool_gradient_workspace_bytes(spec: Pool) -> int:
    windows = spec.batch * spec.rows.outputs * spec.columns.outputs * spec.channels
    return windows * _tap_type(spec).size


def emit_max_pool_gradient(
    f: Builder,
    spec: Pool,
    images: Value,
    gradient: Value,
    result: Value,
    workspace: Value,
    epilogue: Epilogue | None = None,
) -> None:
    lanes, output = f.target.lanes(spec.element), Output(result, spec.channels, epilogue)
    winners = f.cast(workspace, _tap_type(spec).pointer)
    _find_winners(f, spec, images, winners)
    zero, wide = f.const(spec.element.vector(lanes), 0), _lane_integer(spec)
    with each_pixel(
        f, spec.batch, spec.rows.backward(), spec.columns.backward(), spec.channels
    ) as pixel:
        for block in channel_blocks(f, spec.channels, lanes):
            totals = [f.variable(zero) for _ in block]
            for window, tap in pixel.taps(f):
                mine = f.splat(f.cast(f.coerce(tap, I64), wide), lanes)
                for (first, used), total in zip(block, totals):
                    offset = window * spec.channels + first
                    won = f.cast(f.load(winners + offset, lanes, used), wide).eq(mine)
                    total.set(
                        total.get() + f.select(won, f.load(gradient + offset, lanes, used), 0)
                    )
            for (first, used), total in zip(block, totals):
                output.write(f, total.get(), pixel.index, first, used)


def _tap_type(spec: Pool) -> Type:
    return U8 if spec.rows.window * spec.columns.window <= 256 else I32


def _lane_integer(spec: Pool) -> Type:
    return Type("int", spec.element.bits)


def _find_winners(f: Builder, spec: Pool, images: Value, winners: Value) -> None:
    lanes, wide = f.target.lanes(spec.element), _lane_integer(spec)
    lowest = f.const(spec.element.vector(lanes), -math.inf)

    def spread(tap: Int) -> Value:
        return f.splat(f.cast(f.coerce(tap, I64), wide), lanes)

    with each_pixel(
        f, spec.batch, spec.rows.forward(), spec.columns.forward(), spec.channels
    ) as pixel:
        for block in channel_blocks(f, spec.channels, lanes):
            greatest = [f.variable(lowest) for _ in block]
            leaders = [f.variable(spread(pixel.first_tap)) for _ in block]
            for source, tap in pixel.taps(f):
                for (first, used), best, leader in zip(block, greatest, leaders):
                    x, old = (
                        f.load(images + source * spec.channels + first, lanes, used),
                        best.get(),
                    )
                    wins = ~(x <= old) & old.eq(old)
                    best.set(f.select(wins, x, old))
                    leader.set(f.select(wins, spread(tap), leader.get()))
            for (first, used), leader in zip(block, leaders):
                narrow = f.cast(leader.get(), winners.type.element)
                f.store(narrow, winners + pixel.index * spec.channels + first, used)


def emit_average_pool(
    f: Builder, spec: Pool, images: Value, result: Value, epilogue: Epilogue | None = None
) -> None:
    lanes, output = f.target.lanes(spec.element), Output(result, spec.channels, epilogue)
    zero = f.const(spec.element.vector(lanes), 0)
    with each_pixel(
        f, spec.batch, spec.rows.forward(), spec.columns.forward(), spec.channels
    ) as pixel:
        size = f.cast(f.coerce(pixel.tap_count, I64), spec.element)
        for block in channel_blocks(f, spec.channels, lanes):
            totals = [f.variable(zero) for _ in block]
            for source, _ in pixel.taps(f):
                for (first, used), total in zip(block, totals):
                    total.set(
                        total.get() + f.load(images + source * spec.channels + first, lanes, used)
                    )
            for (first, used), total in zip(block, totals):
                output.write(f, total.get() / size, pixel.index, first, used)


def emit_average_pool_gradient(
    f: Builder, spec: Pool, gradient: Value, result: Value, epilogue: Epilogue | None = None
) -> None:
    lanes, output = f.target.lanes(spec.element), Output(result, spec.channels, epilogue)
    zero = f.const(spec.element.vector(lanes), 0)
    heights, widths = (
        [(reach.taps,) for reach in axis.forward().reaches] for axis in (spec.rows, spec.columns)
    )
    with each_pixel(
        f, spec.batch, spec.rows.backward(), spec.columns.backward(), spec.channels
    ) as pixel:
        for block in channel_blocks(f, spec.channels, lanes):
            totals = [f.variable(zero) for _ in block]
            for window, _ in pixel.taps(f):
                _, y, x = unravel(window, (spec.batch, len(heights), len(widths)))
                size = look_up(f, heights, y)[0] * look_up(f, widths, x)[0]
                share = 1 / f.cast(f.coerce(size, I64), spec.element)
                for (first, used), total in zip(block, totals):
                    part = f.load(gradient + window * spec.channels + first, lanes, used)
                    total.set(f.fma(part, share, total.get()))
            for (first, used), total in zip(block, totals):
                output.write(f, total.get(), pixel.index, first, used)

"""Convolutions that end in very few channels, as the last layer of a decoder does.

Vectors along the result's channels would be mostly empty, so these run along the source's.
"""

from __future__ import annotations

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.conv import Conv
from tfmini_worker.compiler.native.epilogue import Epilogue, Output
from tfmini_worker.compiler.native.stencil import each_pixel
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.values import Value
from tfmini_worker.compiler.native.window import Walk

_MOST_CHANNELS = 3
_VECTORS = 2  # independent sums for each channel of the result


def is_thin(spec: Conv, source_channels: int, result_channels: int, target: Target) -> bool:
    lanes = target.lanes(spec.element)
    fills_little = result_channels <= min(_MOST_CHANNELS, lanes // 2)
    return fills_little and source_channels >= 2 * lanes and not spec.is_pointwise


def emit_thin_conv(
    f: Builder, spec: Conv, images: Value, filter: Value, result: Value, epilogue: Epilogue | None
) -> None:
    """The filter comes with its channels swapped: `[rows, columns, out, in]`."""
    walks = (spec.rows.forward(), spec.columns.forward())
    output = Output(result, spec.out_channels, epilogue)
    _emit_dot_products(f, spec.batch, *walks, images, spec.in_channels, filter, output)


def emit_thin_input_gradient(
    f: Builder, spec: Conv, filter: Value, gradient: Value, result: Value, epilogue: Epilogue | None
) -> None:
    walks = (spec.rows.backward(), spec.columns.backward())
    output = Output(result, spec.in_channels, epilogue)
    _emit_dot_products(f, spec.batch, *walks, gradient, spec.out_channels, filter, output)


def _emit_dot_products(
    f: Builder,
    batch: int,
    rows: Walk,
    columns: Walk,
    source: Value,
    channels: int,
    filter: Value,
    output: Output,
) -> None:
    element = source.type.element
    lanes = f.target.lanes(element)
    zero = f.const(element.vector(lanes), 0)
    with each_pixel(f, batch, rows, columns, channels) as pixel:
        sums = [[f.variable(zero) for _ in range(_VECTORS)] for _ in range(output.columns)]
        for place, tap in pixel.taps(f):
            inputs, weights = source + place * channels, filter + tap * (output.columns * channels)
            for start, count in f.chunks(channels, _VECTORS * lanes):
                assert isinstance(count, int)
                for vector, skip in enumerate(range(0, count, lanes)):
                    x = f.load(inputs + start + skip, lanes, count - skip)
                    for column, totals in enumerate(sums):
                        w = f.load(
                            weights + start + (column * channels + skip), lanes, count - skip
                        )
                        totals[vector].set(f.fma(x, w, totals[vector].get()))
        results = zero
        for column, (first, second) in enumerate(sums):
            results = f.insert(results, column, f.sum_lanes(first.get() + second.get()))
        output.write(f, results, pixel.index, 0, output.columns)

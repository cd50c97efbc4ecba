"""Convolutions that end in very few channels, as the last layer of a decoder does.

Vectors along the result's channels would be mostly empty, so these run along the source's.
"""

from __future__ import annotations

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.epilogue import KernelOutput
from tfmini_worker.compiler.native.stencil import each_pixel
from tfmini_worker.compiler.native.values import Value
from tfmini_worker.compiler.native.window import Sweep

_MAX_CHANNELS = 3
_VECTORS = 2  # independent sums for each channel of the result


def is_thin(source_channels: int, result_channels: int, lanes: int) -> bool:
    return result_channels <= min(_MAX_CHANNELS, lanes // 2) and source_channels >= 2 * lanes


def emit_dot_products(
    f: Builder, sweep: Sweep, source: Value, channels: int, filter: Value, output: KernelOutput
) -> None:
    """The filter is `[rows, columns, the result's channels, the source's channels]`."""
    element, results = source.type.element, output.columns
    assert isinstance(results, int)
    lanes = f.target.lanes(element)
    zero = f.const(element.vector(lanes), 0)
    with each_pixel(f, sweep, channels) as pixel:
        sums = [[f.variable(zero) for _ in range(_VECTORS)] for _ in range(results)]
        for tap in pixel.taps(f):
            inputs = source + tap.source * channels
            weights = filter + tap.number * (results * channels)
            for start, count in f.chunks(channels, _VECTORS * lanes):
                assert isinstance(count, int)
                for vector, skip in enumerate(range(0, count, lanes)):
                    x = f.load(inputs + start + skip, lanes, count - skip)
                    for column, totals in enumerate(sums):
                        w = f.load(
                            weights + start + (column * channels + skip), lanes, count - skip
                        )
                        totals[vector].set(f.fma(x, w, totals[vector].get()))
        gathered = zero
        for column, (first, second) in enumerate(sums):
            gathered = f.insert(gathered, column, f.sum_lanes(first.get() + second.get()))
        output.write(f, gathered, pixel.index, 0, results)

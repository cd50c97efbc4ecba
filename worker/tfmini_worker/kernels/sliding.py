"""What the kernels of convolutions and pools share: their layout, and a window's taps."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.ops import windows
from tfmini_core.ops.windows import Axis
from tfmini_worker.numerics.summation import accumulator

Attrs: TypeAlias = Mapping[str, Any]
Region: TypeAlias = tuple[slice, ...]


def channels_last(image: Array, attrs: Attrs) -> Array:
    return np.moveaxis(image, 1, -1) if windows.is_channels_first(attrs) else image


def as_formatted(image: Array, attrs: Attrs) -> Array:
    """A channels-last image, in the op's own format."""
    return np.moveaxis(image, -1, 1) if windows.is_channels_first(attrs) else image


def output_shape(x: Array, axes: Sequence[Axis], depth: int) -> tuple[int, ...]:
    return (len(x), *(axis.outputs for axis in axes), depth)


def tap_sums(shape: Sequence[int], dtype: np.dtype[Any], axes: Sequence[Axis]) -> Array:
    """Zeros, of a type to which every tap of the window can add a term."""
    return np.zeros(shape, accumulator(dtype, math.prod(axis.window for axis in axes)))


def taps(
    axes: Sequence[Axis], only_used: bool = False
) -> Iterator[tuple[tuple[int, ...], Region, Region]]:
    """Each place in the window, row by row, with the outputs that use it and their inputs.

    Padding is left out of both regions, so it is never made. With `only_used`, so are places
    that meet nothing else, which keeps a window far larger than the image from taking for ever.
    """
    every_image = slice(None)
    for tap in itertools.product(
        *(axis.used_taps if only_used else range(axis.window) for axis in axes)
    ):
        outputs, inputs = zip(*(axis.tap(k) for axis, k in zip(axes, tap)))
        yield tap, (every_image, *outputs), (every_image, *inputs)

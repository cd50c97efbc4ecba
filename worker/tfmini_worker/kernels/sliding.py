"""What the kernels of convolutions and pools share: their layout, and a window's taps."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tfmini_core import windows
from tfmini_core.dtypes import Array
from tfmini_core.windows import Axis

Attrs: TypeAlias = Mapping[str, Any]
Region: TypeAlias = tuple[slice, ...]


def channels_last(image: Array, attrs: Attrs) -> Array:
    return np.moveaxis(image, 1, -1) if windows.is_channels_first(attrs) else image


def as_formatted(image: Array, attrs: Attrs) -> Array:
    """A channels-last image, in the op's own format."""
    return np.moveaxis(image, -1, 1) if windows.is_channels_first(attrs) else image


def blank(make: Callable[..., Array], like: Array, axes: Sequence[Axis], depth: int) -> Array:
    """An array for the result of sliding over `like`."""
    return make((len(like), *(axis.outputs for axis in axes), depth), like.dtype)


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

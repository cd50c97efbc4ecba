"""Numbers that describe an image, its differences from pixel to pixel, and its patches."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from tfmini.framework.build import TensorLike, convert_to_tensor, op_scope
from tfmini.framework.tensor import Tensor
from tfmini.library.image.colour import convert_image_dtype
from tfmini.library.nn.convolutions import depthwise_conv2d
from tfmini.ops.dense import array, math
from tfmini_core import dtypes, shapes

__all__ = [
    "extract_image_patches",
    "extract_patches",
    "image_gradients",
    "psnr",
    "sobel_edges",
    "total_variation",
]

_IMAGE_AXES = [-3, -2, -1]


def _differences(x: Tensor) -> tuple[Tensor, Tensor]:
    return x[..., 1:, :, :] - x[..., :-1, :, :], x[..., 1:, :] - x[..., :-1, :]


def total_variation(images: TensorLike, name: str | None = None) -> Tensor:
    """The summed size of the differences between neighbouring pixels, for each image."""
    with op_scope(name, "total_variation", [images]):
        parts = _differences(convert_to_tensor(images))
        return math.add_n([math.reduce_sum(math.abs(each), _IMAGE_AXES) for each in parts])


def image_gradients(image: TensorLike) -> tuple[Tensor, Tensor]:
    """Each pixel's difference from the one below and the one to its right, or 0 at the edge."""
    x = convert_to_tensor(image)
    shapes.with_rank(x.static_shape, 4, "the shape of the images")
    down, right = _differences(x)
    none, one = [0, 0], [0, 1]
    return array.pad(down, [none, one, none, none]), array.pad(right, [none, none, one, none])


def sobel_edges(image: TensorLike) -> Tensor:
    """The vertical and horizontal Sobel responses of each channel, along a new last axis."""
    x = convert_to_tensor(image)
    vertical = np.outer([-1, 0, 1], [1, 2, 1])
    pair = np.stack([vertical, vertical.T], -1)[:, :, None].astype(x.dtype.base_dtype.numpy)
    filters = array.tile(pair, [1, 1, array.shape(x)[3], 1])
    padded = array.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
    responses = depthwise_conv2d(padded, filters, [1, 1, 1, 1], "VALID")
    edges = array.reshape(responses, array.concat([array.shape(x), [2]], 0))
    edges.set_shape(x.shape.concatenate([2]))
    return edges


def psnr(a: TensorLike, b: TensorLike, max_val: TensorLike, name: str | None = None) -> Tensor:
    """The peak signal-to-noise ratio of each pair of images, in decibels."""
    with op_scope(name, "PSNR", [a, b]):
        a = convert_to_tensor(a)
        peak = math.cast(max_val, a.dtype)
        peak, a, b = (convert_image_dtype(each, dtypes.float32) for each in (peak, a, b))
        error = math.reduce_mean(math.squared_difference(a, b), _IMAGE_AXES)
        return math.multiply(math.log(math.square(peak) / error), 10 / np.log(10))


def extract_patches(
    images: TensorLike,
    sizes: Sequence[int],
    strides: Sequence[int],
    rates: Sequence[int],
    padding: str,
    name: str | None = None,
) -> Tensor:
    """Each window's pixels, laid along the channel axis. The images' size must be known."""
    if padding not in ("SAME", "VALID"):
        raise ValueError(f"padding must be SAME or VALID, but is {padding!r}")
    with op_scope(name, "ExtractImagePatches", [images]):
        x = convert_to_tensor(images)
        pads, taps = [], []
        for axis in (1, 2):
            size, step = (
                shapes.with_rank(x.static_shape, 4, "the images' shape")[axis],
                strides[axis],
            )
            if size is None:
                raise ValueError(f"patches need the size of '{x.name}'; give it with set_shape")
            span = (sizes[axis] - 1) * rates[axis] + 1
            count = -(-size // step) if padding == "SAME" else (size - span) // step + 1
            if count < 1:
                raise ValueError(f"a patch spans {span} pixels, but the images have only {size}")
            reach = (count - 1) * step + 1
            extra = max(reach + span - 1 - size, 0)
            pads.append([extra // 2, extra - extra // 2])
            taps.append([slice(at, at + reach, step) for at in range(0, span, rates[axis])])
        x = array.pad(x, [[0, 0], *pads, [0, 0]])
        return array.concat([x[:, rows, columns] for rows, columns in itertools.product(*taps)], 3)


def extract_image_patches(
    images: TensorLike,
    ksizes: Sequence[int],
    strides: Sequence[int],
    rates: Sequence[int],
    padding: str,
    name: str | None = None,
) -> Tensor:
    """`extract_patches`, with its first name for the sizes."""
    return extract_patches(images, ksizes, strides, rates, padding, name)

"""Resizing images, one axis at a time: each new pixel is a weighted sum of a few old ones."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.ir import Node
from tfmini_worker.registry import kernel
from tfmini_worker.summation import accumulator

# Indices and weights, each with a row for each tap and a column for each new pixel.
Taps: TypeAlias = tuple[Array, Array]

_CUBIC_STEPS = 1024  # TensorFlow rounds a position to this fraction of a pixel


def _scale(old: int, new: int, node: Node) -> np.float32:
    corners = int(node.attrs["align_corners"] and new > 1)
    return np.float32(old - corners) / np.float32(new - corners)


def _positions(old: int, new: int, node: Node) -> Array:
    """Where each new pixel falls among the old, rounded as TensorFlow's single precision is."""
    half = 0.5 if node.attrs["half_pixel_centers"] else 0.0
    return np.asarray((np.arange(new, dtype=np.float32) + half) * _scale(old, new, node) - half)


def _nearest(old: int, new: int, node: Node) -> Taps:
    rounds = node.attrs["align_corners"] or node.attrs["half_pixel_centers"]
    indices = np.floor(_positions(old, new, node) + (0.5 if rounds else 0))
    return indices[None], np.ones((1, new))


def _linear(old: int, new: int, node: Node) -> Taps:
    whole, part = np.divmod(_positions(old, new, node), 1)
    return np.stack([whole, whole + (part > 0)]), np.stack([1 - part, part])


def _cubic(old: int, new: int, node: Node) -> Taps:
    """Keys's cubic convolution."""
    whole, part = np.divmod(_positions(old, new, node), 1)
    offsets = np.arange(-1, 3)[:, None]
    d = np.abs(offsets - np.rint(part * _CUBIC_STEPS) / _CUBIC_STEPS)
    a = -0.5 if node.attrs["half_pixel_centers"] else -0.75
    weights = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a)
    indices = whole + offsets
    if node.attrs["half_pixel_centers"]:
        weights *= (indices >= 0) & (indices < old)
        weights /= weights.sum(axis=0)
    return indices, weights


def _area(old: int, new: int, node: Node) -> Taps:
    scale = float(_scale(old, new, node))
    start = np.arange(new) * scale
    indices = np.floor(start) + np.arange(int(np.ceil(scale)) + 1)[:, None]
    covered = np.minimum(indices + 1, start + scale) - np.maximum(indices, start)
    return indices, np.maximum(covered, 0) / scale


METHODS: dict[str, Callable[[int, int, Node], Taps]] = {
    "ResizeNearestNeighbor": _nearest,
    "ResizeBilinear": _linear,
    "ResizeBicubic": _cubic,
    "ResizeArea": _area,
}
GRADIENTS = ("ResizeNearestNeighborGrad", "ResizeBilinearGrad", "ResizeBicubicGrad")


def taps(old: int, new: int, node: Node) -> Taps:
    if not (old and new):
        raise ValueError(f"the old and new sizes of an axis must be positive, not {old} and {new}")
    indices, weights = METHODS[node.op.removesuffix("Grad")](old, new, node)
    return indices.astype(int).clip(0, old - 1), weights.astype(np.float32)


@kernel(*METHODS)
def resize(images: Array, size: Array, *, node: Node) -> Array:
    for axis, new in enumerate(size.tolist(), 1):
        x = np.moveaxis(images, axis, 0)
        indices, weights = taps(len(x), new, node)
        if node.op == "ResizeNearestNeighbor":
            y = x[indices[0]]
        else:
            y = np.zeros((new, *x.shape[1:]), accumulator(weights.dtype, len(weights)))
            for index, weight in zip(indices, weights):
                y += x[index] * weight[:, None, None, None]
            y = y.astype(np.float32, copy=False)
        images = np.moveaxis(y, 0, axis)
    return images


@kernel(*GRADIENTS)
def resize_grad(gradient: Array, original: Array, *, node: Node) -> Array:
    """`original` is the images that were resized, or for the nearest neighbour their size."""
    is_size = original.ndim == 1
    dtype = gradient.dtype if is_size else original.dtype
    for axis, old in enumerate(original.tolist() if is_size else original.shape[1:3], 1):
        g = np.moveaxis(gradient, axis, 0)
        total = np.zeros(
            (old, *g.shape[1:]), accumulator(np.result_type(g, np.float32), len(g) / max(old, 1))
        )
        for index, weight in zip(*taps(old, len(g), node)):
            np.add.at(total, index, g * weight[:, None, None, None])
        gradient = np.moveaxis(total, 0, axis)
    return gradient.astype(dtype, copy=False)

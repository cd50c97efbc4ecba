"""The taps of a resize: along one axis, each new pixel is a weighted sum of a few old ones."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.graph.ir import Node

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
# Each gradient, with the op that it is the gradient of.
GRADIENTS = {f"{op}Grad": op for op in METHODS if op != "ResizeArea"}


def taps(old: int, new: int, node: Node) -> Taps:
    if not (old and new):
        raise ValueError(f"the old and new sizes of an axis must be positive, not {old} and {new}")
    indices, weights = METHODS[GRADIENTS.get(node.op, node.op)](old, new, node)
    return indices.astype(int).clip(0, old - 1), weights.astype(np.float32)

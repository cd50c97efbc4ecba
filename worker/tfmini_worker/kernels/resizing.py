"""Resizing images, one axis at a time."""

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.graph.ir import Node
from tfmini_worker.numerics.resizing import GRADIENTS, METHODS, taps
from tfmini_worker.numerics.summation import accumulator
from tfmini_worker.registry import kernel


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

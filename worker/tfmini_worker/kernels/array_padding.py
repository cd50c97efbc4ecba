"""Kernels that pad a tensor's edges."""

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.ops import array_padding as rules
from tfmini_worker.kernels.indexing import block, integers, known, zeros
from tfmini_worker.registry import kernel


@kernel("Pad", "PadV2")
def pad(x: Array, paddings: Array, value: Array | None = None) -> Array:
    shape = known(rules.padded(x.shape, integers(paddings)))
    result = zeros(shape, x.dtype) if value is None else np.full(shape, value, x.dtype)
    block(result, integers(paddings[:, 0]), x.shape)[...] = x
    return result


def _sources(size: int, before: int, after: int, mode: str) -> Array:
    """For each place along a padded axis, the place that it copies."""
    edge = int(mode == "SYMMETRIC")  # whether the mirror repeats the edge itself
    places = np.arange(-before, size + after)
    places = np.where(places < 0, -places - edge, places)
    return np.where(places >= size, 2 * (size - 1) + edge - places, places)


@kernel("MirrorPad")
def mirror_pad(x: Array, paddings: Array, *, mode: str) -> Array:
    rules.padded(x.shape, integers(paddings), mode)
    for axis, (before, after) in enumerate(paddings.tolist()):
        if before or after:
            x = x.take(_sources(x.shape[axis], before, after, mode), axis)
    return x


@kernel("MirrorPadGrad")
def mirror_pad_grad(g: Array, paddings: Array, *, mode: str) -> Array:
    shape = known(rules.unpadded(g.shape, integers(paddings), mode))
    for axis, (size, (before, after)) in enumerate(zip(shape, paddings.tolist())):
        if before or after:
            rows, sources = np.moveaxis(g, axis, 0), _sources(size, before, after, mode)
            folded = rows[before : before + size].copy()
            for margin in (slice(before), slice(before + size, None)):
                folded[sources[margin]] += rows[margin]
            g = np.moveaxis(folded, 0, axis)
    return g

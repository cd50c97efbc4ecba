"""Resizing images, and its gradient, which has the same taps with their two ends swapped."""

from __future__ import annotations

import numpy as np

from tfmini_core import dtypes
from tfmini_core.graph.ir import Node
from tfmini_worker.compiler.ir.program import IrTensor
from tfmini_worker.compiler.ir.sizes import Size, is_nonnegative, minimum, product
from tfmini_worker.compiler.tracing.lowering import lowering
from tfmini_worker.compiler.tracing.lowerings.indexing import flatten
from tfmini_worker.compiler.tracing.lowerings.segments import weighted_sums
from tfmini_worker.compiler.tracing.scopes import Unsupported
from tfmini_worker.compiler.tracing.trace import Tracer
from tfmini_worker.numerics.lanes import Emitter, Lanes
from tfmini_worker.numerics.resizing import GRADIENTS, METHODS, taps


def _is_single_precision(node: Node) -> bool:
    return node.attrs["T"] is dtypes.float32


@lowering(*METHODS, *GRADIENTS, accepts=_is_single_precision)
def resize(t: Tracer, x: IrTensor, target: IrTensor, *, node: Node) -> IrTensor:
    """`target` is the new size, or for some gradients the images that were resized."""
    if target.rank > 1:
        t.assume_same(target.shape[::3], x.shape[::3])
    lengths = t.dimensions(target) if target.rank == 1 else target.shape[1:3]
    # A pass along the rows has the longer vectors, so it gets the larger image.
    for axis in (2, 1) if is_nonnegative(lengths[0] - x.shape[1] - 1) else (1, 2):
        (*before, size), length, after = x.shape[: axis + 1], lengths[axis - 1], x.shape[axis + 1 :]
        t.assume_at_least(minimum(size, length), 1)
        if node.op in GRADIENTS:
            targets, weights, sources = _taps(t, length, size, node)
        else:
            sources, weights, targets = _taps(t, size, length, node)
        rows = t.reshape(x, (product(before), size, product(after)))
        x = t.reshape(
            weighted_sums(t, rows, sources, weights, targets, length), (*before, length, *after)
        )
    return x


def _taps(t: Tracer, old: Size, new: Size, node: Node) -> list[IrTensor]:
    """Three vectors: each tap's old pixel, its weight, and its new pixel."""
    if isinstance(old, int) and isinstance(new, int):
        places, weights = (t.constant(each.T) for each in taps(old, new, node))
    elif GRADIENTS.get(node.op, node.op) in ("ResizeNearestNeighbor", "ResizeBilinear"):
        places, weights = _computed_taps(t, old, new, node)
    else:
        raise Unsupported("the size of the images changes from step to step")
    pixels = t.broadcast(t.index(t.iota(new), slice(None), None), places.shape)
    return [flatten(t, each) for each in (places, weights, pixels)]


def _computed_taps(t: Tracer, old: Size, new: Size, node: Node) -> tuple[IrTensor, IrTensor]:
    """Rounded at each step as the NumPy kernel's are."""
    corners = minimum(new - 1, 1) if node.attrs["align_corners"] else 0
    half = 0.5 if node.attrs["half_pixel_centers"] else 0.0
    spans = (t.from_size(size - corners, np.float32) for size in (old, new))
    pixels = t.cast(t.iota(new), np.float32)
    positions = t.map(lambda e, i, old, new: (i + half) * (old / new) - half, pixels, *spans)
    if GRADIENTS.get(node.op, node.op) == "ResizeNearestNeighbor":
        shift = 0.5 if node.attrs["align_corners"] or half else 0.0
        places = [t.map(lambda e, x: e.call("floor", x + shift), positions)]
        weights = [t.full((new,), 1, np.float32)]
    else:
        places = [
            t.map(lambda e, x: e.call("floor", x), positions),
            t.map(lambda e, x: e.call("ceil", x), positions),
        ]
        part = t.map(lambda e, x, whole: x - whole, positions, places[0])
        weights = [t.map(lambda e, part: 1 - part, part), part]
    return t.map(_clipped, t.stack(places, 1), t.from_size(old - 1)), t.stack(weights, 1)


def _clipped(e: Emitter, place: Lanes, last: Lanes) -> Lanes:
    index = e.cast(place, dtypes.int64)
    return e.select(index < 0, 0, e.select(index > last, last, index))

"""Resizing images, and its gradient, which has the same taps with their two ends swapped."""

from __future__ import annotations

import math

import numpy as np

from tfmini_core import dtypes
from tfmini_core.dtypes import Array
from tfmini_core.ir import Node
from tfmini_worker.compiler.lowering import lowering
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.reduce import LONGEST_RUN, lanes_for
from tfmini_worker.compiler.native.splitting import tasks_for
from tfmini_worker.compiler.native.values import Value
from tfmini_worker.compiler.steps import Out
from tfmini_worker.compiler.tensors import Sizes, Tensor
from tfmini_worker.compiler.trace import Refusal, Trace
from tfmini_worker.kernels.resizing import GRADIENTS, METHODS, taps


def _is_single_precision(node: Node) -> bool:
    return node.attrs["T"] is dtypes.float32


@lowering(*METHODS, static=[1], accepts=_is_single_precision)
@lowering(GRADIENTS[0], static=[1], accepts=_is_single_precision)
@lowering(*GRADIENTS[1:], accepts=_is_single_precision)
def resize(t: Trace, x: Tensor, size: Array | Tensor, *, node: Node, out: Sizes) -> Tensor:
    if 0 in (*x.shape, *out):
        raise Refusal("the images are empty")
    is_gradient = node.op in GRADIENTS
    # A pass along the rows has the longer vectors, so it gets the larger image.
    for axis in (2, 1) if out[1] > x.shape[1] else (1, 2):
        sizes = (x.shape[axis], out[axis])
        old, weights = taps(*sizes[::-1], node) if is_gradient else taps(*sizes, node)
        new = np.broadcast_to(np.arange(old.shape[1]), old.shape)
        sources, targets = (new, old) if is_gradient else (old, new)
        x = _weighted_sums(t, x, axis, out[axis], sources.ravel(), targets.ravel(), weights.ravel())
    return x


def _weighted_sums(
    t: Trace, x: Tensor, axis: int, length: int, sources: Array, targets: Array, weights: Array
) -> Tensor:
    """Along `axis`, each weight carries the slice at its source into the sum at its target."""
    order = np.argsort(targets, kind="stable")
    starts = np.searchsorted(targets[order], np.arange(length + 1))
    if np.diff(starts).max() > LONGEST_RUN:
        raise Refusal("a pixel has too many terms to add one by one")
    tables = [t.constant(starts, np.int64), t.constant(sources[order], np.int64)]
    y = t.empty((*x.shape[:axis], length, *x.shape[axis + 1 :]), x.dtype)
    sizes = (math.prod(x.shape[:axis]), x.shape[axis], length, math.prod(x.shape[axis + 1 :]))
    t.call(_emit_sums, sizes, *tables, t.constant(weights[order], np.float32), x, Out(y))
    return y


def _emit_sums(
    f: Builder, sizes: Sizes, starts: Value, sources: Value, weights: Value, x: Value, y: Value
) -> None:
    outer, old, new, width = sizes
    lanes = lanes_for(f, x.type.element, width)
    with f.parallel(outer * new, tasks_for(outer * max(old, new) * width / 2) > 1) as row:
        first, end = (f.load(starts + (row % new + edge)) for edge in (0, 1))
        image = x + row // new * (old * width)
        for start, count in f.chunks(width, lanes):
            total = f.variable(f.const(x.type.element.vector(lanes), 0))
            with f.loop(first, end) as tap:
                pixels = f.load(image + (f.load(sources + tap) * width + start), lanes, count)
                total.set(f.fma(pixels, f.load(weights + tap), total.get()))
            f.store(total.get(), y + (row * width + start), count)

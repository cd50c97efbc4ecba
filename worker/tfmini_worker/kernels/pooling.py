"""Max and average pools of any number of spatial axes, one whole-array pass for each tap."""

from collections.abc import Iterator, Sequence

import numpy as np

from tfmini_core import windows
from tfmini_core.dtypes import Array
from tfmini_core.ir import Node
from tfmini_core.windows import Axis
from tfmini_worker.kernels.sliding import Region, as_formatted, blank, channels_last, taps
from tfmini_worker.registry import kernel


def _axes(x: Array, node: Node) -> list[Axis]:
    return windows.axes(x.shape[1:-1], windows.spatial(node.attrs, "ksize"), node.attrs)


@kernel("MaxPool", "MaxPool3D")
def max_pool(image: Array, *, node: Node) -> Array:
    x = channels_last(image, node.attrs)
    axes = _axes(x, node)
    y = blank(np.empty, x, axes, x.shape[-1])
    y.fill(-np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min)
    for _, outputs, inputs in taps(axes, only_used=True):
        np.maximum(y[outputs], x[inputs], out=y[outputs])
    return as_formatted(y, node.attrs)


def _winners(x: Array, y: Array, node: Node) -> Iterator[tuple[Region, Region, Array]]:
    """For each tap, where it holds the maximum. On a tie the first wins, as in TensorFlow."""
    undecided = np.ones(y.shape, bool)
    has_nan = np.isnan(y).any()
    for _, outputs, inputs in taps(_axes(x, node), only_used=True):
        won = x[inputs] == y[outputs]
        if has_nan:
            won |= np.isnan(x[inputs])
        won &= undecided[outputs]
        undecided[outputs] ^= won
        yield outputs, inputs, won


def _masked(values: Array, mask: Array) -> Array:
    """Zero outside the mask. Multiplying the bits is fast, and lets no NaN through."""
    masked: Array = (values.view(f"u{values.itemsize}") * mask).view(values.dtype)
    return masked


@kernel("MaxPoolGrad", "MaxPool3DGrad")
def max_pool_grad(image: Array, pooled: Array, gradient: Array, *, node: Node) -> Array:
    x, y, g = (channels_last(each, node.attrs) for each in (image, pooled, gradient))
    total = np.zeros(x.shape, g.dtype)
    for outputs, inputs, won in _winners(x, y, node):
        total[inputs] += _masked(g[outputs], won)
    return as_formatted(total, node.attrs)


@kernel("MaxPoolGradGrad", "MaxPool3DGradGrad")
def max_pool_grad_grad(image: Array, pooled: Array, gradient: Array, *, node: Node) -> Array:
    x, y, g = (channels_last(each, node.attrs) for each in (image, pooled, gradient))
    chosen = np.zeros(y.shape, g.dtype)
    for outputs, inputs, won in _winners(x, y, node):
        chosen[outputs] += _masked(g[inputs], won)
    return as_formatted(chosen, node.attrs)


def _window_sizes(axes: Sequence[Axis], like: Array) -> Array:
    """How many inputs each output averages: padding does not count."""
    counts = np.zeros((1, *(axis.outputs for axis in axes), 1), like.dtype)
    for _, outputs, _ in taps(axes, only_used=True):
        counts[outputs] += 1
    return counts


@kernel("AvgPool", "AvgPool3D")
def avg_pool(image: Array, *, node: Node) -> Array:
    x = channels_last(image, node.attrs)
    axes = _axes(x, node)
    y = blank(np.zeros, x, axes, x.shape[-1])
    for _, outputs, inputs in taps(axes, only_used=True):
        y[outputs] += x[inputs]
    y /= _window_sizes(axes, y)
    return as_formatted(y, node.attrs)


@kernel("AvgPoolGrad", "AvgPool3DGrad")
def avg_pool_grad(sizes: Array, gradient: Array, *, node: Node) -> Array:
    total = np.zeros(windows.to_channels_last(sizes.tolist(), node.attrs), gradient.dtype)
    axes = _axes(total, node)
    shares = channels_last(gradient, node.attrs) / _window_sizes(axes, total)
    for _, outputs, inputs in taps(axes, only_used=True):
        total[inputs] += shares[outputs]
    return as_formatted(total, node.attrs)

"""Convolutions of any number of spatial axes, as matrix products over strided windows."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tfmini_core import windows
from tfmini_core.dtypes import Array
from tfmini_core.ir import Node
from tfmini_core.windows import Axis
from tfmini_worker import blas
from tfmini_worker.kernels.sliding import Region, as_formatted, blank, channels_last, taps
from tfmini_worker.registry import kernel

# Unrolling windows multiplies an image's size by the window's, so it is done a block at a time.
_BLOCK_ELEMENTS = 1 << 19


def _wide(x: Array) -> Array:
    """BLAS has no half precision."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


def _unrolled(x: Array, axes: Sequence[Axis]) -> Iterator[tuple[Region, Array]]:
    """Blocks of the output, each with a matrix that has one window in each row."""
    if not x.size:
        return
    if any(axis.before or axis.after for axis in axes):
        x = np.pad(x, [(0, 0), *((axis.before, axis.after) for axis in axes), (0, 0)])
    steps = x.strides[1:-1]
    view = as_strided(
        x,
        (len(x), *(axis.outputs for axis in axes), *(axis.window for axis in axes), x.shape[-1]),
        (
            x.strides[0],
            *(step * axis.stride for step, axis in zip(steps, axes)),
            *(step * axis.dilation for step, axis in zip(steps, axes)),
            x.strides[-1],
        ),
        writeable=False,
    )
    width = math.prod(view.shape[1 + len(axes) :])
    rows = max(1, _BLOCK_ELEMENTS // max(1, math.prod(view.shape[2:])))
    images = max(1, rows // max(1, view.shape[1]))
    for image in range(0, len(x), images):
        for row in range(0, view.shape[1], rows):
            block = slice(image, image + images), slice(row, row + rows)
            yield block, view[block].reshape(-1, width)


def _as_matrix(x: Array) -> Array:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


@kernel("Conv2D", "Conv3D")
def convolve(image: Array, filters: Array, *, node: Node) -> Array:
    x = _wide(channels_last(image, node.attrs))
    axes = windows.axes(x.shape[1:-1], filters.shape[:-2], node.attrs)
    y = blank(np.zeros, x, axes, filters.shape[-1])
    weights = _as_matrix(_wide(filters))
    for block, patches in _unrolled(x, axes):
        _as_matrix(y[block])[:] = blas.product(patches, weights)  # a block is contiguous
    return as_formatted(y.astype(image.dtype, copy=False), node.attrs)


@kernel("Conv2DBackpropFilter", "Conv3DBackpropFilterV2")
def filter_gradient(image: Array, sizes: Array, gradient: Array, *, node: Node) -> Array:
    x, g = (_wide(channels_last(each, node.attrs)) for each in (image, gradient))
    total = np.zeros(sizes.tolist(), x.dtype)
    weights = _as_matrix(total)
    for block, patches in _unrolled(x, windows.axes(x.shape[1:-1], total.shape[:-2], node.attrs)):
        weights += blas.product(patches.T, _as_matrix(g[block]))
    return total.astype(image.dtype, copy=False)


@kernel("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def input_gradient(sizes: Array, filters: Array, gradient: Array, *, node: Node) -> Array:
    g, weights = _wide(channels_last(gradient, node.attrs)), _wide(filters)
    total = np.zeros(windows.to_channels_last(sizes.tolist(), node.attrs), g.dtype)
    places = list(taps(windows.axes(total.shape[1:-1], filters.shape[:-2], node.attrs)))
    images = max(1, _BLOCK_ELEMENTS // 4 // max(1, math.prod(total.shape[1:])))
    for image in range(0, len(g), images):
        source, target = g[image : image + images], total[image : image + images]
        rows = _as_matrix(source)
        for tap, outputs, inputs in places:
            spread = blas.product(rows, weights[tap].T).reshape(*source.shape[:-1], total.shape[-1])
            target[inputs] += spread[outputs]
    return as_formatted(total.astype(gradient.dtype, copy=False), node.attrs)


def _by_multiplier(g: Array, filter_shape: Sequence[int]) -> Array:
    """Splits the channels of a depthwise result into input channel and multiplier."""
    return g.reshape(*g.shape[:-1], *filter_shape[-2:])


@kernel("DepthwiseConv2dNative")
def depthwise(image: Array, filters: Array, *, node: Node) -> Array:
    x = channels_last(image, node.attrs)
    axes = windows.axes(x.shape[1:-1], filters.shape[:-2], node.attrs)
    y = blank(np.zeros, x, axes, math.prod(filters.shape[-2:]))
    split = _by_multiplier(y, filters.shape)
    for tap, outputs, inputs in taps(axes):
        split[outputs] += x[inputs][..., None] * filters[tap]
    return as_formatted(y, node.attrs)


@kernel("DepthwiseConv2dNativeBackpropFilter")
def depthwise_filter_gradient(image: Array, sizes: Array, gradient: Array, *, node: Node) -> Array:
    x = _wide(channels_last(image, node.attrs))
    total = np.empty(sizes.tolist(), image.dtype)
    g = _by_multiplier(_wide(channels_last(gradient, node.attrs)), total.shape)
    for tap, outputs, inputs in taps(windows.axes(x.shape[1:-1], total.shape[:-2], node.attrs)):
        total[tap] = np.einsum("nhwc,nhwcm->ncm", x[inputs], g[outputs]).sum(axis=0)
    return total


@kernel("DepthwiseConv2dNativeBackpropInput")
def depthwise_input_gradient(sizes: Array, filters: Array, gradient: Array, *, node: Node) -> Array:
    g = _by_multiplier(channels_last(gradient, node.attrs), filters.shape)
    total = np.zeros(windows.to_channels_last(sizes.tolist(), node.attrs), g.dtype)
    axes = windows.axes(total.shape[1:-1], filters.shape[:-2], node.attrs)
    for tap, outputs, inputs in taps(axes):
        total[inputs] += np.einsum("nhwcm,cm->nhwc", g[outputs], filters[tap])
    return as_formatted(total, node.attrs)

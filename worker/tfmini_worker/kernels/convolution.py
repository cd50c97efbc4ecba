"""Convolutions of any number of spatial axes, as matrix products over strided windows.

Padding takes no part in a result. Zeros stand in for it only while that comes to the same, which
it does not when they would be multiplied by an infinity or a NaN.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tfmini_core.dtypes import Array
from tfmini_core.graph.ir import Node
from tfmini_core.ops import windows
from tfmini_core.ops.windows import Axis
from tfmini_worker.kernels.sliding import (
    Region,
    as_formatted,
    channels_last,
    output_shape,
    tap_sums,
    taps,
)
from tfmini_worker.numerics import blas
from tfmini_worker.numerics.summation import add_all, total, widened
from tfmini_worker.registry import kernel

# Unrolling windows multiplies an image's size by the window's, so it is done a block at a time.
_BLOCK_ELEMENTS = 1 << 19


def _is_padded(axes: Sequence[Axis]) -> bool:
    return any(axis.before or axis.after for axis in axes)


def _unrolled(x: Array, axes: Sequence[Axis]) -> Iterator[tuple[Region, Array]]:
    """Blocks of the output, each with a matrix that has one window in each row."""
    if not x.size:
        return
    if _is_padded(axes):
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
    x = widened(channels_last(image, node.attrs))
    axes = windows.axes(x.shape[1:-1], filters.shape[:-2], node.attrs)
    shape, weights = output_shape(x, axes, filters.shape[-1]), widened(filters)
    if _is_padded(axes) and not np.isfinite(weights).all():
        y = tap_sums(shape, x.dtype, axes)
        for tap, outputs, inputs in taps(axes):
            y[outputs] += blas.product(x[inputs], weights[tap])
    else:
        y, weights = np.zeros(shape, x.dtype), _as_matrix(weights)
        for block, patches in _unrolled(x, axes):
            _as_matrix(y[block])[:] = blas.product(patches, weights)  # a block is contiguous
    return as_formatted(y.astype(image.dtype, copy=False), node.attrs)


@kernel("Conv2DBackpropFilter", "Conv3DBackpropFilterV2")
def filter_gradient(image: Array, sizes: Array, gradient: Array, *, node: Node) -> Array:
    x, g = (widened(channels_last(each, node.attrs)) for each in (image, gradient))
    shape = sizes.tolist()
    axes = windows.axes(x.shape[1:-1], shape[:-2], node.attrs)
    if not (x.size and g.size):
        return np.zeros(shape, image.dtype)
    sums = add_all(
        blas.product(patches.T, _as_matrix(g[block])) for block, patches in _unrolled(x, axes)
    ).reshape(shape)
    if _is_padded(axes) and np.isnan(sums).any():
        for tap, outputs, inputs in taps(axes):
            sums[tap] = blas.product(_as_matrix(x[inputs]).T, _as_matrix(g[outputs]))
    return sums.astype(image.dtype, copy=False)


@kernel("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def input_gradient(sizes: Array, filters: Array, gradient: Array, *, node: Node) -> Array:
    g, weights = widened(channels_last(gradient, node.attrs)), widened(filters)
    shape = windows.to_channels_last(sizes.tolist(), node.attrs)
    axes = windows.axes(shape[1:-1], filters.shape[:-2], node.attrs)
    sums, places = tap_sums(shape, g.dtype, axes), list(taps(axes))
    images = max(1, _BLOCK_ELEMENTS // 4 // max(1, math.prod(shape[1:])))
    for image in range(0, len(g), images):
        source, target = g[image : image + images], sums[image : image + images]
        rows = _as_matrix(source)
        for tap, outputs, inputs in places:
            spread = blas.product(rows, weights[tap].T).reshape(*source.shape[:-1], shape[-1])
            target[inputs] += spread[outputs]
    return as_formatted(sums.astype(gradient.dtype, copy=False), node.attrs)


def _by_multiplier(g: Array, filter_shape: Sequence[int]) -> Array:
    """Splits the channels of a depthwise result into input channel and multiplier."""
    return g.reshape(*g.shape[:-1], *filter_shape[-2:])


@kernel("DepthwiseConv2dNative")
def depthwise(image: Array, filters: Array, *, node: Node) -> Array:
    x = widened(channels_last(image, node.attrs))
    axes = windows.axes(x.shape[1:-1], filters.shape[:-2], node.attrs)
    y = tap_sums(output_shape(x, axes, math.prod(filters.shape[-2:])), x.dtype, axes)
    split = _by_multiplier(y, filters.shape)
    for tap, outputs, inputs in taps(axes):
        split[outputs] += x[inputs][..., None] * filters[tap]
    return as_formatted(y.astype(image.dtype, copy=False), node.attrs)


@kernel("DepthwiseConv2dNativeBackpropFilter")
def depthwise_filter_gradient(image: Array, sizes: Array, gradient: Array, *, node: Node) -> Array:
    x = widened(channels_last(image, node.attrs))
    sums = np.empty(sizes.tolist(), image.dtype)
    g = _by_multiplier(widened(channels_last(gradient, node.attrs)), sums.shape)
    for tap, outputs, inputs in taps(windows.axes(x.shape[1:-1], sums.shape[:-2], node.attrs)):
        # einsum adds its terms one by one, so it is given only the shorter side to add up.
        kept = "h" if x.shape[1] > x.shape[2] else "w"
        lines = np.einsum(f"nhwc,nhwcm->n{kept}cm", x[inputs], g[outputs])
        sums[tap] = total(lines, [0, 1])[0, 0]
    return sums


@kernel("DepthwiseConv2dNativeBackpropInput")
def depthwise_input_gradient(sizes: Array, filters: Array, gradient: Array, *, node: Node) -> Array:
    g = _by_multiplier(widened(channels_last(gradient, node.attrs)), filters.shape)
    shape, weights = windows.to_channels_last(sizes.tolist(), node.attrs), widened(filters)
    axes = windows.axes(shape[1:-1], filters.shape[:-2], node.attrs)
    sums = tap_sums(shape, g.dtype, axes)
    for tap, outputs, inputs in taps(axes):
        sums[inputs] += np.einsum("nhwcm,cm->nhwc", g[outputs], weights[tap])
    return as_formatted(sums.astype(gradient.dtype, copy=False), node.attrs)

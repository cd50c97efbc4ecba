"""Fused batch normalization, and local response normalization."""

import math

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.graph.ir import Node
from tfmini_worker.kernels.sliding import as_formatted, channels_last
from tfmini_worker.numerics.summation import accumulator, widened
from tfmini_worker.registry import kernel


def _channel_sums(x: Array) -> Array:
    # NumPy adds along leading axes one row at a time, which loses digits in single precision.
    return np.asarray(x.sum(axis=tuple(range(x.ndim - 1)), dtype=np.float64), np.float32)


@kernel("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def batch_norm(
    image: Array, scale: Array, offset: Array, mean: Array, variance: Array, *, node: Node
) -> list[Array]:
    x = channels_last(image, node.attrs)
    estimates = [mean, variance]
    if node.attrs["is_training"]:
        count = math.prod(x.shape[:-1])
        mean = _channel_sums(x) / count
        variance = _channel_sums(np.square(x - mean)) / count
        latest = [mean, variance * (count / max(count - 1, 1))]
        factor = node.attrs["exponential_avg_factor"]
        if factor == 1:
            estimates = latest
        elif count:  # an empty batch has no statistics to move the averages towards
            estimates = [(1 - factor) * old + factor * new for old, new in zip(estimates, latest)]
    y = x - mean
    y *= scale / np.sqrt(variance + node.attrs["epsilon"])
    y += offset
    reserves = [mean, variance, np.zeros((), np.float32)][: len(node.schema.outputs) - 3]
    return [as_formatted(y.astype(image.dtype, copy=False), node.attrs), *estimates, *reserves]


@kernel("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def batch_norm_grad(
    gradient: Array, image: Array, scale: Array, mean: Array, variance: Array, *_: Array, node: Node
) -> list[Array]:
    g, x = (channels_last(each, node.attrs) for each in (gradient, image))
    inverse = 1 / np.sqrt(variance + node.attrs["epsilon"])
    standard = (x - mean) * inverse
    to_scale, to_offset = _channel_sums(g * standard), _channel_sums(g)
    if node.attrs["is_training"]:  # the mean and the variance depend on x too
        count = math.prod(x.shape[:-1])
        g = g - to_offset / count - standard * (to_scale / count)
    to_x = (g * (scale * inverse)).astype(image.dtype, copy=False)
    unused = np.zeros(0, np.float32)
    return [as_formatted(to_x, node.attrs), to_scale, to_offset, unused, unused]


def _neighbour_sums(x: Array, radius: int) -> Array:
    total = x.astype(accumulator(x.dtype, 2 * radius))
    for distance in range(1, min(radius + 1, x.shape[-1])):
        total[..., distance:] += x[..., :-distance]
        total[..., :-distance] += x[..., distance:]
    return total


@kernel("LRN")
def local_response(x: Array, *, depth_radius: int, bias: float, alpha: float, beta: float) -> Array:
    norm = bias + alpha * _neighbour_sums(np.square(widened(x)), depth_radius)
    return np.asarray(x * norm**-beta, x.dtype)


@kernel("LRNGrad")
def local_response_grad(
    g: Array, x: Array, y: Array, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Array:
    norm = bias + alpha * _neighbour_sums(np.square(widened(x)), depth_radius)
    through_norm = _neighbour_sums(g * (y / norm), depth_radius)
    return np.asarray(g * norm**-beta - 2 * alpha * beta * through_norm * x, x.dtype)

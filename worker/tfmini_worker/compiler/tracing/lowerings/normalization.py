"""Fused batch normalization and local response normalization, with their gradients."""

from __future__ import annotations

import functools
import operator

from tfmini_core.graph.ir import Node
from tfmini_worker.compiler.ir.program import IrTensor
from tfmini_worker.compiler.ir.sizes import Size, maximum, product
from tfmini_worker.compiler.tracing.lowering import lowering
from tfmini_worker.compiler.tracing.lowerings import reductions
from tfmini_worker.compiler.tracing.lowerings.images import as_formatted, channels_last
from tfmini_worker.compiler.tracing.lowerings.slicing import padded
from tfmini_worker.compiler.tracing.scopes import Unsupported
from tfmini_worker.compiler.tracing.trace import Tracer
from tfmini_worker.numerics.elementwise_jit import square
from tfmini_worker.numerics.lanes import Emitter, Lanes

_MAX_NEIGHBOURS = 16  # on each side; they are added in one expression


@lowering("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def batch_norm(
    t: Tracer,
    images: IrTensor,
    scale: IrTensor,
    offset: IrTensor,
    mean: IrTensor,
    variance: IrTensor,
    *,
    node: Node,
) -> list[IrTensor]:
    x, count = _images(t, images, scale, node)
    offset, estimates = t.conform(offset, x.shape[-1:]), [mean, variance]
    if not node.attrs["is_training"] or node.attrs["exponential_avg_factor"] != 1:
        t.assume_same(scale.shape, mean.shape, variance.shape)
    if node.attrs["is_training"]:
        pixels = range(x.rank - 1)
        mean = reductions.mean(t, x, pixels)
        variance = reductions.mean(t, t.map(_squared_distance, x, mean), pixels)
        counts = (t.from_size(n, x.dtype) for n in (count, maximum(count - 1, 1)))
        latest = [
            mean,
            t.map(lambda e, variance, n, fewer: variance * (n / fewer), variance, *counts),
        ]
        factor = node.attrs["exponential_avg_factor"]
        if factor != 1:
            latest = [t.map(_blend, old, new, factor=factor) for old, new in zip(estimates, latest)]
        estimates = latest
    gain = t.map(_over_deviation, scale, variance, epsilon=node.attrs["epsilon"])
    y = t.map(lambda e, x, mean, gain, offset: (x - mean) * gain + offset, x, mean, gain, offset)
    reserves = [mean, variance, t.full((), 0, x.dtype)][: len(node.schema.outputs) - 3]
    return [as_formatted(t, y, node), *estimates, *reserves]


@lowering("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def batch_norm_gradient(
    t: Tracer,
    gradient: IrTensor,
    images: IrTensor,
    scale: IrTensor,
    *reserves: IrTensor,
    node: Node,
) -> list[IrTensor]:
    (x, count), (mean, variance) = _images(t, images, scale, node), reserves[:2]
    g, pixels = t.conform(channels_last(t, gradient, node), x.shape), range(x.rank - 1)
    t.assume_same(scale.shape, mean.shape, variance.shape)
    inverse = t.map(
        _over_deviation, t.full((), 1, x.dtype), variance, epsilon=node.attrs["epsilon"]
    )
    weighted = t.map(lambda e, g, x, mean, inverse: g * ((x - mean) * inverse), g, x, mean, inverse)
    to_scale, to_offset = reductions.reduce(t, weighted, pixels), reductions.reduce(t, g, pixels)
    if node.attrs["is_training"]:  # the mean and the variance depend on x too
        divisor = t.from_size(count, x.dtype)
        means = [t.map(lambda e, x, n: x / n, each, divisor) for each in (to_offset, to_scale)]
        g = t.map(_through_statistics, g, x, mean, inverse, *means)
    to_x = t.map(lambda e, g, scale, inverse: g * (scale * inverse), g, scale, inverse)
    unused = t.full((0,), 0, x.dtype)
    return [as_formatted(t, to_x, node), to_scale, to_offset, unused, unused]


def _images(t: Tracer, images: IrTensor, scale: IrTensor, node: Node) -> tuple[IrTensor, Size]:
    """With their channels last, and how many pixels they have."""
    x = channels_last(t, images, node)
    if x.size == 0:
        raise Unsupported("the images are empty")
    t.assume_at_least(x.size, 1)
    return t.conform(x, (*x.shape[:-1], *scale.shape)), product(x.shape[:-1])


def _squared_distance(e: Emitter, x: Lanes, mean: Lanes) -> Lanes:
    return square(e, x - mean)


def _scaled(e: Emitter, x: Lanes, *, factor: float) -> Lanes:
    return x * factor


def _blend(e: Emitter, old: Lanes, new: Lanes, *, factor: float) -> Lanes:
    return (1 - factor) * old + factor * new


def _over_deviation(e: Emitter, x: Lanes, variance: Lanes, *, epsilon: float) -> Lanes:
    return x / e.call("sqrt", variance + epsilon)


def _through_statistics(
    e: Emitter, g: Lanes, x: Lanes, mean: Lanes, inverse: Lanes, to_offset: Lanes, to_scale: Lanes
) -> Lanes:
    return g - to_offset - (x - mean) * inverse * to_scale


@lowering("LRN")
def local_response(t: Tracer, x: IrTensor, *, beta: float, node: Node) -> IrTensor:
    return t.map(_damped, x, _norm(t, x, node), beta=beta)


@lowering("LRNGrad")
def local_response_gradient(
    t: Tracer, g: IrTensor, x: IrTensor, y: IrTensor, *, alpha: float, beta: float, node: Node
) -> IrTensor:
    g, x, y = t.alike(g, x, y)
    norm = _norm(t, x, node)
    through_norm = _neighbour_sums(t, t.map(lambda e, g, y, norm: g * y / norm, g, y, norm), node)
    direct, indirect = (
        t.map(_damped, g, norm, beta=beta),
        t.map(_scaled, x, factor=2 * alpha * beta),
    )
    return t.map(lambda e, direct, x, sums: direct - x * sums, direct, indirect, through_norm)


def _norm(t: Tracer, x: IrTensor, node: Node) -> IrTensor:
    sums = _neighbour_sums(t, t.map(square, x), node)
    settings = (t.constant(node.attrs[name], x.dtype) for name in ("bias", "alpha"))
    return t.map(lambda e, sums, bias, alpha: bias + alpha * sums, sums, *settings)


def _neighbour_sums(t: Tracer, x: IrTensor, node: Node) -> IrTensor:
    channels, radius = x.shape[-1], node.attrs["depth_radius"]
    if isinstance(channels, int):
        radius = min(radius, max(channels - 1, 0))
    if radius > _MAX_NEIGHBOURS:
        raise Unsupported("the radius is too large")
    wide = padded(t, x, [*[(0, 0)] * (x.rank - 1), (radius, radius)])
    shifted = [t.part(wide, -1, start, channels) for start in range(2 * radius + 1)]
    return t.map(lambda e, *terms: functools.reduce(operator.add, terms), *shifted)


def _damped(e: Emitter, x: Lanes, norm: Lanes, *, beta: float) -> Lanes:
    if beta not in (0.5, 0.75):  # the usual ones, which square roots give much sooner
        return x * e.call("pow", norm, e.like(norm, -beta))
    root = e.call("sqrt", norm)
    return x / (root if beta == 0.5 else root * e.call("sqrt", root))

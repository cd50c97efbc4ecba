"""Two-dimensional max and average pools, with their gradients."""

from __future__ import annotations

import math

from tfmini_core.graph.ir import Node
from tfmini_core.ops import windows
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import IrTensor
from tfmini_worker.compiler.ir.sizes import Sizes
from tfmini_worker.compiler.tracing.lowering import lowering, on_floats
from tfmini_worker.compiler.tracing.lowerings.images import as_formatted, channels_last, sliding
from tfmini_worker.compiler.tracing.scopes import Unsupported
from tfmini_worker.compiler.tracing.trace import Tracer
from tfmini_worker.numerics.summation import MAX_BLOCK_TERMS


@lowering("MaxPool", "AvgPool", accepts=on_floats)
def pool(t: Tracer, images: IrTensor, *, node: Node) -> IrTensor:
    x = channels_last(t, images, node)
    primitive, pooled = _pool(t, "output", x.shape, node)
    return as_formatted(t, t.apply(primitive, [x], x.dtype, pooled), node)


@lowering("MaxPoolGrad", accepts=on_floats)
def max_pool_gradient(
    t: Tracer, images: IrTensor, output: IrTensor, g: IrTensor, *, node: Node
) -> IrTensor:
    x = channels_last(t, images, node)
    primitive, pooled = _pool(t, "input gradient", x.shape, node)
    t.assume_same(output.shape, g.shape)
    inputs = [x, t.conform(channels_last(t, g, node), pooled)]
    return as_formatted(t, t.apply(primitive, inputs, x.dtype, x.shape), node)


@lowering("AvgPoolGrad")
def average_pool_gradient(t: Tracer, sizes: IrTensor, g: IrTensor, *, node: Node) -> IrTensor:
    shape = windows.to_channels_last(t.dimensions(sizes), node.attrs)
    primitive, pooled = _pool(t, "input gradient", shape, node)
    inputs = [t.conform(channels_last(t, g, node), pooled)]
    return as_formatted(t, t.apply(primitive, inputs, g.dtype, shape), node)


def _pool(t: Tracer, part: p.Part, images: Sizes, node: Node) -> tuple[p.Pool, Sizes]:
    """Also gives the shape of the pooled images."""
    taps, is_average = windows.spatial(node.attrs, "ksize"), node.op in ("AvgPool", "AvgPoolGrad")
    inside = [min(n, size) if isinstance(size, int) else n for n, size in zip(taps, images[1:])]
    if is_average and math.prod(inside) > MAX_BLOCK_TERMS:
        raise Unsupported("the window has too many terms to add one by one")
    (channels,) = t.fixed(images[-1:], "the number of channels")
    if not channels:
        raise Unsupported("the images are empty")
    rows, columns = sliding(t, images, taps, node)
    pooled = (images[0], rows.outputs, columns.outputs, channels)
    return p.Pool(part, (rows, columns), is_average), pooled

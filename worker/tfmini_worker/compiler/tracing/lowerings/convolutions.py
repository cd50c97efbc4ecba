"""Two-dimensional convolutions, full and depthwise, with their gradients."""

from __future__ import annotations

import math
from typing import NamedTuple

from tfmini_core.graph.ir import Node
from tfmini_core.ops import windows
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import IrTensor
from tfmini_worker.compiler.ir.sizes import Sizes
from tfmini_worker.compiler.tracing.lowering import lowering
from tfmini_worker.compiler.tracing.lowerings.images import as_formatted, channels_last, sliding
from tfmini_worker.compiler.tracing.scopes import Unsupported
from tfmini_worker.compiler.tracing.trace import Tracer
from tfmini_worker.numerics.summation import MAX_BLOCK_TERMS


class _Geometry(NamedTuple):
    images: Sizes
    filter: Sizes
    output: Sizes
    windows: tuple[p.Window, p.Window]
    is_depthwise: bool


def _geometry(t: Tracer, images: Sizes, filter: Sizes, node: Node) -> _Geometry:
    is_depthwise = node.op not in ("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter")
    *taps, inputs, outputs = t.fixed(filter, "the shape of the filter")
    if 0 in (inputs, outputs):
        raise Unsupported("the filter is empty")
    channels = {"Conv2D": inputs, "Conv2DBackpropInput": outputs}.get(node.op, 1)
    if math.prod(taps) > MAX_BLOCK_TERMS or taps[1] * channels > 8 * MAX_BLOCK_TERMS:
        raise Unsupported("the window has too many terms to add one by one")
    rows, columns = sliding(t, images, taps, node)
    output = (images[0], rows.outputs, columns.outputs, outputs * (inputs if is_depthwise else 1))
    images = (*images[:-1], t.assume_equal(images[-1], inputs))
    return _Geometry(images, filter, output, (rows, columns), is_depthwise)


def _convolve(t: Tracer, part: p.Part, g: _Geometry, *inputs: IrTensor) -> IrTensor:
    shapes = {"input gradient": g.images, "filter gradient": g.filter, "output": g.output}
    shape = shapes.pop(part)
    inputs = tuple(map(t.conform, inputs, shapes.values()))
    return t.apply(p.Convolution(part, g.windows, g.is_depthwise), inputs, inputs[0].dtype, shape)


@lowering("Conv2D", "DepthwiseConv2dNative", keeps_halves=True)
def convolution(t: Tracer, images: IrTensor, filter: IrTensor, *, node: Node) -> IrTensor:
    x = channels_last(t, images, node)
    result = _convolve(t, "output", _geometry(t, x.shape, filter.shape, node), x, filter)
    return as_formatted(t, result, node)


@lowering("Conv2DBackpropInput", "DepthwiseConv2dNativeBackpropInput", keeps_halves=True)
def input_gradient(
    t: Tracer, sizes: IrTensor, filter: IrTensor, g: IrTensor, *, node: Node
) -> IrTensor:
    images = windows.to_channels_last(t.dimensions(sizes), node.attrs)
    geometry = _geometry(t, images, filter.shape, node)
    result = _convolve(t, "input gradient", geometry, filter, channels_last(t, g, node))
    return as_formatted(t, result, node)


@lowering("Conv2DBackpropFilter", "DepthwiseConv2dNativeBackpropFilter", keeps_halves=True)
def filter_gradient(
    t: Tracer, images: IrTensor, sizes: IrTensor, g: IrTensor, *, node: Node
) -> IrTensor:
    x = channels_last(t, images, node)
    geometry = _geometry(t, x.shape, t.dimensions(sizes), node)
    return _convolve(t, "filter gradient", geometry, x, channels_last(t, g, node))

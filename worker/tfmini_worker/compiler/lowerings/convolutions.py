"""Two-dimensional convolutions, full and depthwise, with their gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tfmini_core import windows
from tfmini_core.ir import Node
from tfmini_worker.compiler.lowering import lowering
from tfmini_worker.compiler.lowerings.images import as_formatted, channels_last, image_axes
from tfmini_worker.compiler.native import conv, conv_filter, conv_thin, depthwise
from tfmini_worker.compiler.native.reduce import LONGEST_RUN
from tfmini_worker.compiler.native.types import Type
from tfmini_worker.compiler.steps import Out
from tfmini_worker.compiler.tensors import Sizes, Tensor
from tfmini_worker.compiler.trace import Refusal, Trace

_SWAP_CHANNELS = (0, 1, 3, 2)


@lowering("Conv2D", "DepthwiseConv2dNative")
def convolve(t: Trace, images: Tensor, filter: Tensor, *, node: Node) -> Tensor:
    x = channels_last(images, node)
    spec = _spec(x.shape, filter.shape, Type.of(x.dtype), node)
    y = t.empty((spec.batch, spec.rows.outputs, spec.columns.outputs, spec.out_channels), x.dtype)
    operands = (spec, x, filter, Out(y, spec.out_channels))
    if _is_depthwise(node):
        t.call(depthwise.emit_depthwise, *operands)
    elif conv_thin.is_thin(spec, spec.in_channels, spec.out_channels, t.target):
        t.call(conv_thin.emit_thin_conv, spec, x, filter.transposed(_SWAP_CHANNELS), operands[-1])
    else:
        t.call(conv.emit_conv, *operands, t.workspace(conv.conv_workspace_bytes(spec, t.target)))
    return as_formatted(y, node)


@lowering("Conv2DBackpropInput", "DepthwiseConv2dNativeBackpropInput", static=[0])
def input_gradient(
    t: Trace, _sizes: object, filter: Tensor, gradient: Tensor, *, node: Node, out: Sizes
) -> Tensor:
    result = t.empty(windows.to_channels_last(out, node.attrs), filter.dtype)
    spec = _spec(result.shape, filter.shape, Type.of(filter.dtype), node)
    operands = (spec, filter, channels_last(gradient, node), Out(result, spec.in_channels))
    if _is_depthwise(node):
        t.call(depthwise.emit_depthwise_input_gradient, *operands)
    elif conv_thin.is_thin(spec, spec.out_channels, spec.in_channels, t.target):
        t.call(conv_thin.emit_thin_input_gradient, *operands)
    else:
        size = conv.input_gradient_workspace_bytes(spec, t.target)
        t.call(conv.emit_conv_input_gradient, *operands, t.workspace(size))
    return as_formatted(result, node)


@lowering("Conv2DBackpropFilter", "DepthwiseConv2dNativeBackpropFilter", static=[1])
def filter_gradient(
    t: Trace, images: Tensor, _sizes: object, gradient: Tensor, *, node: Node, out: Sizes
) -> Tensor:
    x, g = channels_last(images, node), channels_last(gradient, node)
    spec = _spec(x.shape, out, Type.of(x.dtype), node)
    if not _is_depthwise(node):
        return _full_filter_gradient(t, spec, x, g)
    result = t.empty(out, x.dtype)
    workspace = t.workspace(depthwise.depthwise_filter_gradient_workspace_bytes(spec, t.target))
    t.call(depthwise.emit_depthwise_filter_gradient, spec, x, g, Out(result, out[-1]), workspace)
    return result


def _full_filter_gradient(t: Trace, spec: conv.Conv, x: Tensor, g: Tensor) -> Tensor:
    inputs, outputs = spec.in_channels, spec.out_channels
    rows, columns = spec.rows.mirrored(), spec.columns.mirrored()
    if rows and columns and conv_thin.is_thin(spec, inputs, outputs, t.target):
        # Images and gradient play alike parts, and the one with many channels fills the vectors.
        mirrored = conv.Conv(spec.element, spec.batch, rows, columns, outputs, inputs)
        backwards = slice(None, None, -1)
        swapped = _full_filter_gradient(t, mirrored, g, x)
        return swapped.sliced(backwards, backwards).transposed(_SWAP_CHANNELS)
    result = t.empty((spec.rows.window, spec.columns.window, inputs, outputs), x.dtype)
    workspace = t.workspace(conv_filter.filter_gradient_workspace_bytes(spec, t.target))
    t.call(conv_filter.emit_conv_filter_gradient, spec, x, g, Out(result, outputs), workspace)
    if conv_filter.multiplies_padding(spec, t.target):  # which makes NaN of an infinite gradient
        t.require(lambda e, x: x.eq(x), result)
    return result


def _is_depthwise(node: Node) -> bool:
    return node.op.startswith("Depthwise")


def _spec(images: Sequence[int], filter: Sequence[int], element: Type, node: Node) -> conv.Conv:
    *window, inputs, outputs = filter
    if outputs == 0:
        raise Refusal("the filter is empty")
    if inputs != images[-1]:
        raise Refusal("the convolution is grouped")
    channels = {"Conv2D": inputs, "Conv2DBackpropInput": outputs}.get(node.op, 1)
    if math.prod(window) > LONGEST_RUN or window[1] * channels > 8 * LONGEST_RUN:
        raise Refusal("the window has too many terms to add one by one")
    outputs *= inputs if _is_depthwise(node) else 1
    return conv.Conv(element, images[0], *image_axes(images, window, node), inputs, outputs)

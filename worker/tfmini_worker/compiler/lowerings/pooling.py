"""Two-dimensional max and average pools, with their gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tfmini_core import windows
from tfmini_core.ir import Node
from tfmini_worker.compiler.lowering import lowering, on_floats
from tfmini_worker.compiler.lowerings.images import as_formatted, channels_last, image_axes
from tfmini_worker.compiler.native import pooling
from tfmini_worker.compiler.native.reduce import LONGEST_RUN
from tfmini_worker.compiler.native.types import Type
from tfmini_worker.compiler.steps import Out
from tfmini_worker.compiler.tensors import Sizes, Tensor
from tfmini_worker.compiler.trace import Refusal, Trace


@lowering("MaxPool", "AvgPool", accepts=on_floats)
def pool(t: Trace, images: Tensor, *, node: Node) -> Tensor:
    x = channels_last(images, node)
    spec = _spec(x.shape, Type.of(x.dtype), node)
    y = t.empty((spec.batch, spec.rows.outputs, spec.columns.outputs, spec.channels), x.dtype)
    emit = pooling.emit_max_pool if node.op == "MaxPool" else pooling.emit_average_pool
    t.call(emit, spec, x, Out(y, spec.channels))
    return as_formatted(y, node)


@lowering("MaxPoolGrad", accepts=on_floats)
def max_pool_gradient(
    t: Trace, images: Tensor, _pooled: Tensor, gradient: Tensor, *, node: Node
) -> Tensor:
    x, g = channels_last(images, node), channels_last(gradient, node)
    spec, result = _spec(x.shape, Type.of(x.dtype), node), t.empty(x.shape, x.dtype)
    workspace = t.workspace(pooling.max_pool_gradient_workspace_bytes(spec))
    t.call(pooling.emit_max_pool_gradient, spec, x, g, Out(result, spec.channels), workspace)
    return as_formatted(result, node)


@lowering("AvgPoolGrad", static=[0])
def average_pool_gradient(
    t: Trace, _sizes: object, gradient: Tensor, *, node: Node, out: Sizes
) -> Tensor:
    g = channels_last(gradient, node)
    result = t.empty(windows.to_channels_last(out, node.attrs), g.dtype)
    spec = _spec(result.shape, Type.of(g.dtype), node)
    t.call(pooling.emit_average_pool_gradient, spec, g, Out(result, spec.channels))
    return as_formatted(result, node)


def _spec(images: Sequence[int], element: Type, node: Node) -> pooling.Pool:
    axes = image_axes(images, windows.spatial(node.attrs, "ksize"), node)
    taps = math.prod(min(axis.window, axis.inputs) for axis in axes)
    if taps > LONGEST_RUN and node.op != "MaxPool":
        raise Refusal("the window has too many terms to add one by one")
    return pooling.Pool(element, images[0], *axes, images[-1])

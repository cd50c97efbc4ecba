"""Convolutions and pools. Their inputs come in the order that the kernels take them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tfmini_worker.compiler.cpu.selection import Selection, rule
from tfmini_worker.compiler.cpu.statements import Allocator, Out
from tfmini_worker.compiler.cpu.views import View
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import Instruction
from tfmini_worker.compiler.ir.sizes import Sizes
from tfmini_worker.compiler.native import conv, conv_filter, depthwise, pooling
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.epilogue import Epilogue
from tfmini_worker.compiler.native.values import Int
from tfmini_worker.compiler.native.window import WindowAxis

_CONVOLUTIONS: dict[p.Part, tuple[Callable[..., None], Callable[..., None]]] = {
    "output": (conv.emit_conv, depthwise.emit_depthwise),
    "input gradient": (conv.emit_conv_input_gradient, depthwise.emit_depthwise_input_gradient),
    "filter gradient": (
        conv_filter.emit_conv_filter_gradient,
        depthwise.emit_depthwise_filter_gradient,
    ),
}
_POOLS: dict[p.Part, tuple[Callable[..., None], Callable[..., None]]] = {
    "output": (pooling.emit_max_pool, pooling.emit_average_pool),
    "input gradient": (pooling.emit_max_pool_gradient, pooling.emit_average_pool_gradient),
}


@rule(p.Convolution)
def convolution(s: Selection, primitive: p.Convolution, each: Instruction, *inputs: View) -> View:
    shapes = [x.shape for x in inputs]
    shapes.insert(
        ("input gradient", "filter gradient", "output").index(primitive.part), each.outputs[0].shape
    )
    images, _, output = shapes
    emit = _CONVOLUTIONS[primitive.part][primitive.is_depthwise]
    return _slide(
        s, emit, conv.Conv, primitive.windows, (images[0], images[-1], output[-1]), each, inputs
    )


@rule(p.Pool)
def pool(s: Selection, primitive: p.Pool, each: Instruction, *inputs: View) -> View:
    batch, _, _, channels = each.outputs[0].shape
    emit = _POOLS[primitive.part][primitive.is_average]
    return _slide(s, emit, pooling.PoolSpec, primitive.windows, (batch, channels), each, inputs)


def _slide(
    s: Selection,
    emit: Callable[..., None],
    spec: type,
    windows: Sequence[p.Window],
    sizes: Sizes,
    each: Instruction,
    inputs: Sequence[View],
) -> View:
    result, axes = s.output(each.outputs[0]), tuple(tuple(vars(x).values()) for x in windows)
    if result.size != 0:
        arrays = *inputs, Out(result, result.shape[-1])
        s.call(_emit, emit, spec, axes, sizes, *arrays, Allocator.WORKSPACE)
    return result


def _emit(
    f: Builder,
    emit: Callable[..., None],
    spec: type,
    axes: tuple[tuple[Any, ...], ...],
    sizes: tuple[Int, ...],
    *operands: Any,
    epilogue: Epilogue | None,
) -> None:
    (batch, *channels), element = sizes, operands[0].type.element
    windows = spec(element, batch, *(WindowAxis(*axis) for axis in axes), *channels)
    emit(f, windows, *operands, epilogue)

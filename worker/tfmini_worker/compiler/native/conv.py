"""NHWC convolution and the gradient of its input, straight from the images: no im2col, no padding.

Both are one computation with a different `Sweep`. This module picks the kernel that suits the
channels, and lays the filter out for it.
"""

from __future__ import annotations

from dataclasses import dataclass

from tfmini_worker.compiler.native.builder import Builder, Workspace
from tfmini_worker.compiler.native.conv_thin import emit_dot_products, is_thin
from tfmini_worker.compiler.native.conv_tiles import emit_tiles
from tfmini_worker.compiler.native.epilogue import Epilogue, KernelOutput
from tfmini_worker.compiler.native.matmul import MatMul, emit_matmul, emit_pack_b, packed_b_size
from tfmini_worker.compiler.native.microkernel import Panels
from tfmini_worker.compiler.native.packing import Packing
from tfmini_worker.compiler.native.splitting import should_parallelize
from tfmini_worker.compiler.native.values import Value
from tfmini_worker.compiler.native.window import Windows


@dataclass(frozen=True)
class Conv(Windows):
    """Images `[batch, rows, columns, in]` under a filter `[rows, columns, in, out]`."""

    in_channels: int
    out_channels: int

    def __post_init__(self) -> None:
        sides = (self.rows.inputs, self.rows.outputs, self.columns.inputs, self.columns.outputs)
        if 0 in (*sides, self.depth, self.out_channels):
            raise ValueError(f"{self} has an empty image or filter, so there is nothing to compile")

    @property
    def depth(self) -> int:
        """How many products make up one output."""
        return self.window * self.in_channels

    @property
    def is_pointwise(self) -> bool:
        """Whether it is a plain matrix product."""
        return self.rows.is_identity and self.columns.is_identity


def emit_conv(
    f: Builder,
    spec: Conv,
    images: Value,
    filter: Value,
    result: Value,
    workspace: Workspace,
    epilogue: Epilogue | None = None,
) -> None:
    product = MatMul(spec.element, spec.pixels, spec.out_channels, spec.depth)
    output = KernelOutput(result, spec.out_channels, epilogue)
    if spec.is_pointwise:
        emit_matmul(f, product, images, filter, result, workspace, epilogue)
    elif is_thin(spec.in_channels, spec.out_channels, f.target.lanes(spec.element)):
        swapped = _swap_channels(f, spec, filter, workspace)
        emit_dot_products(f, spec.forward(), images, spec.in_channels, swapped, output)
    else:
        size = packed_b_size(f.target, spec.element, spec.depth, spec.out_channels)
        packed = workspace(spec.element, size)
        emit_pack_b(f, product, filter, packed)
        emit_tiles(f, spec.forward(), images, spec.in_channels, packed, output)


def emit_conv_input_gradient(
    f: Builder,
    spec: Conv,
    filter: Value,
    gradient: Value,
    result: Value,
    workspace: Workspace,
    epilogue: Epilogue | None = None,
) -> None:
    """Emits the gradient of the images, given the `gradient` of the convolution's result."""
    output = KernelOutput(result, spec.in_channels, epilogue)
    if spec.is_pointwise:
        sizes = (spec.pixels, spec.in_channels, spec.out_channels)
        product = MatMul(spec.element, *sizes, transpose_b=True)
        emit_matmul(f, product, gradient, filter, result, workspace, epilogue)
    elif is_thin(spec.out_channels, spec.in_channels, f.target.lanes(spec.element)):
        emit_dot_products(f, spec.backward(), gradient, spec.out_channels, filter, output)
    else:
        packed = _pack_transposed(f, spec, filter, workspace)
        emit_tiles(f, spec.backward(), gradient, spec.out_channels, packed, output)


def _swap_channels(f: Builder, spec: Conv, filter: Value, workspace: Workspace) -> Value:
    """The filter as `[rows, columns, out, in]`, for very few output channels."""
    inputs, outputs = spec.in_channels, spec.out_channels
    swapped = workspace(spec.element, spec.depth * outputs)
    with f.loop(0, spec.depth * outputs, inputs * outputs) as tap, f.loop(0, inputs) as row:
        for column in range(outputs):
            weight = f.load(filter + (tap + row * outputs + column))
            f.store(weight, swapped + (tap + column * inputs + row))
    return swapped


def _pack_transposed(f: Builder, spec: Conv, filter: Value, workspace: Workspace) -> Value:
    """The filter as `[rows, columns, out]` by panels of its input channels."""
    inputs, outputs = spec.in_channels, spec.out_channels
    panels = Panels.of(f.target, spec.element, inputs)
    packed = workspace(spec.element, spec.window * outputs * panels.padded)
    packing, tap_size = Packing(panels, outputs, transposed=True), outputs * panels.width
    with f.parallel(spec.window, should_parallelize(spec.depth * outputs)) as tap:
        matrix, place = filter + tap * (inputs * outputs), packed + tap * tap_size
        packing.emit(f, matrix, place, spec.window * tap_size, outputs, 0, panels.count)
    return packed

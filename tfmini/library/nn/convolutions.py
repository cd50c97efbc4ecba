"""Convolutions over one, two or three spatial axes: plain, depthwise and transposed.

`use_cudnn_on_gpu` is a hint about speed, and is ignored.
"""

from typing import Any, NamedTuple

from tfmini.framework.build import TensorLike, build_op, convert_to_tensor, is_tensor, op_scope
from tfmini.framework.gradient_rules import gradient
from tfmini.framework.tensor import Operation, Tensor
from tfmini.library.nn import dilation
from tfmini.library.nn.arguments import DataLayout, Padding, PerAxis, spatial_rank
from tfmini.ops.dense import array
from tfmini.ops.dense.factories import either
from tfmini_core import shapes

__all__ = [
    "atrous_conv2d",
    "atrous_conv2d_transpose",
    "conv1d",
    "conv1d_transpose",
    "conv2d",
    "conv2d_backprop_input",
    "conv2d_transpose",
    "conv3d",
    "conv3d_transpose",
    "conv_transpose",
    "convolution",
    "depthwise_conv2d",
    "depthwise_conv2d_native",
    "separable_conv2d",
]


class _Family(NamedTuple):
    """Three op types, each of which is a gradient of the other two."""

    forward: str
    to_input: str
    to_filter: str


_2D = _Family("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter")
_3D = _Family("Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2")
_DEPTHWISE = _Family(
    "DepthwiseConv2dNative",
    "DepthwiseConv2dNativeBackpropInput",
    "DepthwiseConv2dNativeBackpropFilter",
)


def _register_gradients(family: _Family) -> None:
    def geometry(op: Operation) -> dict[str, Any]:
        names = ("strides", "dilations", "padding", "explicit_paddings", "data_format")
        return {name: op.attrs.get(name) for name in names}

    def forward(op: Operation, x: Tensor, w: Tensor) -> Tensor:
        return build_op(family.forward, x, w, **geometry(op))

    def to_input(op: Operation, x: Tensor, w: Tensor, g: Tensor) -> Tensor:
        return build_op(family.to_input, array.shape(x), w, g, **geometry(op))

    def to_filter(op: Operation, x: Tensor, w: Tensor, g: Tensor) -> Tensor:
        return build_op(family.to_filter, x, array.shape(w), g, **geometry(op))

    @gradient(family.forward)
    def _forward_grad(op: Operation, g: Tensor) -> tuple[Tensor, Tensor]:
        x, w = op.inputs
        return to_input(op, x, w, g), to_filter(op, x, w, g)

    @gradient(family.to_input)
    def _to_input_grad(op: Operation, g: Tensor) -> tuple[None, Tensor, Tensor]:
        _, w, y = op.inputs
        return None, to_filter(op, g, w, y), forward(op, g, w)

    @gradient(family.to_filter)
    def _to_filter_grad(op: Operation, g: Tensor) -> tuple[Tensor, None, Tensor]:
        x, _, y = op.inputs
        return to_input(op, x, g, y), None, forward(op, x, g)


for _family in (_2D, _3D, _DEPTHWISE):
    _register_gradients(_family)


def _filter_and_attrs(
    layout: DataLayout, x: Tensor, filters: TensorLike, strides: PerAxis, padding: Padding
) -> tuple[Tensor, dict[str, Any]]:
    w = convert_to_tensor(filters, name="filter", preferred_dtype=x.dtype)
    attrs = {"strides": layout.per_axis(strides, "strides"), **layout.padding(padding)}
    return array.expand_dims(w, 0) if layout.rank == 1 else w, attrs


def _convolve(
    layout: DataLayout,
    image: TensorLike,
    filters: TensorLike,
    strides: PerAxis,
    padding: Padding,
    dilations: PerAxis,
    name: str | None,
    is_one_op: bool = False,
) -> Tensor:
    """As in TensorFlow, only `conv1d` and `conv2d` hand their dilations to the op itself."""
    op_type = (_3D if layout.rank == 3 else _2D).forward
    with op_scope(name, op_type, [image, filters]) as scope:
        x, rates = layout.enter(image), layout.per_axis(dilations, "dilations")
        w, attrs = _filter_and_attrs(layout, x, filters, strides, padding)
        if is_one_op:
            return layout.leave(build_op(op_type, x, w, dilations=rates, name=scope, **attrs))
        return layout.leave(dilation.convolve(op_type, x, w, rates, attrs, scope))


def conv1d(
    value: TensorLike = None,
    filters: TensorLike = None,
    stride: PerAxis = None,
    padding: Padding = None,
    use_cudnn_on_gpu: bool | None = None,
    data_format: str | None = None,
    name: str | None = None,
    input: TensorLike = None,
    dilations: PerAxis = None,
) -> Tensor:
    """Slides a `[width, in, out]` filter along sequences."""
    layout, value = DataLayout.of(1, data_format), either(value=value, input=input)
    return _convolve(layout, value, filters, stride, padding, dilations, name or "conv1d", True)


def conv2d(
    input: TensorLike,
    filter: TensorLike = None,
    strides: PerAxis = None,
    padding: Padding = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str | None = "NHWC",
    dilations: PerAxis = None,
    name: str | None = None,
    filters: TensorLike = None,
) -> Tensor:
    """Slides a `[height, width, in, out]` filter over images."""
    filters = either(filter=filter, filters=filters)
    layout = DataLayout.of(2, data_format)
    return _convolve(layout, input, filters, strides, padding, dilations, name, True)


def conv3d(
    input: TensorLike,
    filter: TensorLike = None,
    strides: PerAxis = None,
    padding: str | None = None,
    data_format: str | None = "NDHWC",
    dilations: PerAxis = None,
    name: str | None = None,
    filters: TensorLike = None,
) -> Tensor:
    """Slides a `[depth, height, width, in, out]` filter through volumes."""
    filters = either(filter=filter, filters=filters)
    return _convolve(
        DataLayout.of(3, data_format), input, filters, strides, padding, dilations, name
    )


def convolution(
    input: TensorLike,
    filter: TensorLike = None,
    padding: Padding = "VALID",
    strides: PerAxis = None,
    dilation_rate: PerAxis = None,
    name: str | None = None,
    data_format: str | None = None,
    filters: TensorLike = None,
    dilations: PerAxis = None,
) -> Tensor:
    """A convolution over as many spatial axes as the input has."""
    filters = either(filter=filter, filters=filters)
    dilations = either(dilation_rate=dilation_rate, dilations=dilations)
    layout = DataLayout.of(spatial_rank(input, filters), data_format)
    return _convolve(layout, input, filters, strides, padding, dilations, name or "convolution")


def atrous_conv2d(
    value: TensorLike, filters: TensorLike, rate: int, padding: str, name: str | None = None
) -> Tensor:
    """A 2-D convolution whose taps lie `rate` apart."""
    return _convolve(
        DataLayout.of(2, None), value, filters, 1, padding, rate, name or "convolution"
    )


def depthwise_conv2d(
    input: TensorLike,
    filter: TensorLike,
    strides: PerAxis,
    padding: Padding,
    rate: PerAxis = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: PerAxis = None,
) -> Tensor:
    """Convolves each channel by itself with a `[height, width, in, multiplier]` filter."""
    layout = DataLayout.of(2, data_format)
    rates = layout.per_axis(either(rate=rate, dilations=dilations), "rate")
    with op_scope(name, "depthwise", [input, filter]) as scope:
        x = layout.enter(input)
        w, attrs = _filter_and_attrs(layout, x, filter, strides, padding)
        return layout.leave(dilation.convolve(_DEPTHWISE.forward, x, w, rates, attrs, scope))


def depthwise_conv2d_native(
    input: TensorLike,
    filter: TensorLike,
    strides: PerAxis,
    padding: Padding,
    data_format: str = "NHWC",
    dilations: PerAxis = None,
    name: str | None = None,
) -> Tensor:
    """`depthwise_conv2d`, under the name of its op."""
    name = name or _DEPTHWISE.forward
    return depthwise_conv2d(input, filter, strides, padding, dilations, name, data_format)


def separable_conv2d(
    input: TensorLike,
    depthwise_filter: TensorLike,
    pointwise_filter: TensorLike,
    strides: PerAxis,
    padding: Padding,
    rate: PerAxis = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: PerAxis = None,
) -> Tensor:
    """A depthwise convolution, and then one of size 1 that mixes the channels."""
    with op_scope(name, "separable_conv2d", [input, depthwise_filter, pointwise_filter]) as scope:
        y = depthwise_conv2d(
            input, depthwise_filter, strides, padding, rate, None, data_format, dilations
        )
        w = convert_to_tensor(pointwise_filter, name="pointwise_filter", preferred_dtype=y.dtype)
        shapes.merge(w.static_shape, (1, 1, None, None), "the pointwise filter's shape and this")
        return conv2d(y, w, 1, "VALID", data_format=data_format, name=scope)


def _transpose(
    layout: DataLayout,
    image: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    strides: PerAxis,
    padding: Padding,
    dilations: PerAxis,
    name: str | None,
) -> Tensor:
    op_type = (_3D if layout.rank == 3 else _2D).to_input
    with op_scope(name, f"conv{layout.rank}d_transpose", [image, filters]) as scope:
        x = layout.enter(image)
        w, attrs = _filter_and_attrs(layout, x, filters, strides, padding)
        rates, count = layout.per_axis(dilations, "dilations"), layout.rank + 2
        sizes = array.unstack(output_shape, count) if is_tensor(output_shape) else output_shape
        if len(sizes) != count:
            raise ValueError(f"output_shape must have {count} entries, but is {output_shape}")
        sizes = layout.for_op(list(sizes), 1)
        return layout.leave(dilation.transpose(op_type, sizes, w, x, rates, attrs, scope))


def conv1d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    strides: PerAxis,
    padding: str = "SAME",
    data_format: str | None = "NWC",
    dilations: PerAxis = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv1d`, with a `[width, out, in]` filter."""
    layout = DataLayout.of(1, data_format)
    return _transpose(layout, input, filters, output_shape, strides, padding, dilations, name)


def conv2d_transpose(
    value: TensorLike = None,
    filter: TensorLike = None,
    output_shape: TensorLike = None,
    strides: PerAxis = None,
    padding: Padding = "SAME",
    data_format: str | None = "NHWC",
    name: str | None = None,
    input: TensorLike = None,
    filters: TensorLike = None,
    dilations: PerAxis = None,
) -> Tensor:
    """The transpose of `conv2d`, with a `[height, width, out, in]` filter."""
    value, filters = either(value=value, input=input), either(filter=filter, filters=filters)
    layout = DataLayout.of(2, data_format)
    return _transpose(layout, value, filters, output_shape, strides, padding, dilations, name)


def conv2d_backprop_input(
    input_sizes: TensorLike,
    filter: TensorLike,
    out_backprop: TensorLike,
    strides: PerAxis,
    padding: str,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    name: str | None = None,
) -> Tensor:
    """`conv2d_transpose`, with its arguments in the order of the op."""
    name = name or "Conv2DBackpropInput"
    return conv2d_transpose(out_backprop, filter, input_sizes, strides, padding, data_format, name)


def conv3d_transpose(
    value: TensorLike = None,
    filter: TensorLike = None,
    output_shape: TensorLike = None,
    strides: PerAxis = None,
    padding: str = "SAME",
    data_format: str | None = "NDHWC",
    name: str | None = None,
    input: TensorLike = None,
    filters: TensorLike = None,
    dilations: PerAxis = None,
) -> Tensor:
    """The transpose of `conv3d`, with a `[depth, height, width, out, in]` filter."""
    value, filters = either(value=value, input=input), either(filter=filter, filters=filters)
    layout = DataLayout.of(3, data_format)
    return _transpose(layout, value, filters, output_shape, strides, padding, dilations, name)


def conv_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    strides: PerAxis,
    padding: Padding = "SAME",
    data_format: str | None = None,
    dilations: PerAxis = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of `convolution`."""
    layout = DataLayout.of(spatial_rank(input, filters), data_format)
    return _transpose(layout, input, filters, output_shape, strides, padding, dilations, name)


def atrous_conv2d_transpose(
    value: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    rate: int,
    padding: str,
    name: str | None = None,
) -> Tensor:
    """The transpose of `atrous_conv2d`."""
    return conv2d_transpose(value, filters, output_shape, 1, padding, name=name, dilations=rate)

"""Convolutional layers: plain, separable and transposed."""

from typing import Any, ClassVar

from tfmini.framework.tensor import Tensor
from tfmini.framework.tensor_shape import TensorShape
from tfmini.library.layers import options
from tfmini.library.layers.core import Affine
from tfmini.library.layers.functional import function_form
from tfmini.library.layers.options import Activation, Constraint, Regularizer
from tfmini.library.nn import convolutions
from tfmini.library.nn.arguments import PerAxis
from tfmini.ops.dense import array
from tfmini_core import shapes

__all__ = [
    "Conv1D",
    "Conv2D",
    "Conv2DTranspose",
    "Conv3D",
    "Conv3DTranspose",
    "SeparableConv1D",
    "SeparableConv2D",
    "conv1d",
    "conv2d",
    "conv2d_transpose",
    "conv3d",
    "conv3d_transpose",
    "separable_conv1d",
    "separable_conv2d",
]


class _ConvLayer(Affine):
    rank: ClassVar[int]

    def __init__(
        self,
        filters: int,
        kernel_size: PerAxis,
        strides: PerAxis = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        dilation_rate: PerAxis = 1,
        activation: Activation = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = "zeros",
        kernel_regularizer: Regularizer = None,
        bias_regularizer: Regularizer = None,
        activity_regularizer: Regularizer = None,
        kernel_constraint: Constraint = None,
        bias_constraint: Constraint = None,
        trainable: bool = True,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            activation=activation,
            use_bias=use_bias,
            kernel_initializer=kernel_initializer,
            bias_initializer=bias_initializer,
            kernel_regularizer=kernel_regularizer,
            bias_regularizer=bias_regularizer,
            activity_regularizer=activity_regularizer,
            kernel_constraint=kernel_constraint,
            bias_constraint=bias_constraint,
            trainable=trainable,
            name=name,
            **kwargs,
        )
        self.filters = int(filters)
        if self.filters < 1:
            raise ValueError(f"filters must be positive, but is {filters}")
        self.kernel_size = options.sizes_of(kernel_size, self.rank, "kernel_size")
        self.strides = options.sizes_of(strides, self.rank, "strides")
        self.dilation_rate = options.sizes_of(dilation_rate, self.rank, "dilation_rate")
        self.padding = options.padding_of(padding, *(["causal"] if self.rank == 1 else []))
        self.data_format = data_format
        self._layout = options.layout_of(self.rank, data_format)

    def _input_channels(self, input_shape: Any) -> int:
        static = TensorShape(input_shape).static
        shapes.with_rank(static, self.rank + 2, f"the input of '{self.name}'")
        return options.known_size(self.name, input_shape, 1 if self._layout.channels_first else -1)

    def build(self, input_shape: Any) -> None:
        shape = [*self.kernel_size, self._input_channels(input_shape), self.filters]
        self.kernel = self._add_configured("kernel", shape)
        self._add_bias(self.filters)

    def call(self, inputs: Tensor) -> Tensor:
        padding = self.padding.upper()
        if padding == "CAUSAL":
            past = [self.dilation_rate[0] * (self.kernel_size[0] - 1), 0]
            amounts = [[0, 0], past] if self._layout.channels_first else [past, [0, 0]]
            inputs, padding = array.pad(inputs, [[0, 0], *amounts]), "VALID"
        return self._finish(self._convolve(inputs, padding), self._layout.data_format)

    def _convolve(self, x: Tensor, padding: str) -> Tensor:
        return convolutions.convolution(
            *(x, self.kernel, padding, self.strides, self.dilation_rate),
            name="conv1d" if self.rank == 1 else f"Conv{self.rank}D",
            data_format=self._layout.data_format,
        )


class Conv1D(_ConvLayer):
    """Slides learned filters along sequences. With "causal" padding they see only the past."""

    rank = 1


class Conv2D(_ConvLayer):
    """Slides learned filters over images."""

    rank = 2


class Conv3D(_ConvLayer):
    """Slides learned filters through volumes."""

    rank = 3


class _Separable(_ConvLayer):
    def __init__(
        self,
        filters: int,
        kernel_size: PerAxis,
        strides: PerAxis = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        dilation_rate: PerAxis = 1,
        depth_multiplier: int = 1,
        activation: Activation = None,
        use_bias: bool = True,
        depthwise_initializer: Any = None,
        pointwise_initializer: Any = None,
        bias_initializer: Any = "zeros",
        depthwise_regularizer: Regularizer = None,
        pointwise_regularizer: Regularizer = None,
        bias_regularizer: Regularizer = None,
        activity_regularizer: Regularizer = None,
        depthwise_constraint: Constraint = None,
        pointwise_constraint: Constraint = None,
        bias_constraint: Constraint = None,
        trainable: bool = True,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            filters=filters,
            kernel_size=kernel_size,
            strides=strides,
            padding=padding,
            data_format=data_format,
            dilation_rate=dilation_rate,
            activation=activation,
            use_bias=use_bias,
            bias_initializer=bias_initializer,
            bias_regularizer=bias_regularizer,
            activity_regularizer=activity_regularizer,
            bias_constraint=bias_constraint,
            trainable=trainable,
            name=name,
            **kwargs,
        )
        self.depth_multiplier = depth_multiplier
        self.depthwise_initializer = depthwise_initializer
        self.depthwise_regularizer = depthwise_regularizer
        self.depthwise_constraint = depthwise_constraint
        self.pointwise_initializer = pointwise_initializer
        self.pointwise_regularizer = pointwise_regularizer
        self.pointwise_constraint = pointwise_constraint

    def build(self, input_shape: Any) -> None:
        channels = self._input_channels(input_shape)
        depthwise = [*self.kernel_size, channels, self.depth_multiplier]
        pointwise = [*(1,) * self.rank, channels * self.depth_multiplier, self.filters]
        self.depthwise_kernel = self._add_configured("depthwise", depthwise, "depthwise_kernel")
        self.pointwise_kernel = self._add_configured("pointwise", pointwise, "pointwise_kernel")
        self._add_bias(self.filters)

    def _convolve(self, x: Tensor, padding: str) -> Tensor:
        depthwise, pointwise = self.depthwise_kernel, self.pointwise_kernel
        strides, rates = self.strides, self.dilation_rate
        if self.rank == 1:  # a sequence is an image of one row
            depthwise, pointwise = array.expand_dims(depthwise, 0), array.expand_dims(pointwise, 0)
            strides, rates = strides * 2, (1, *rates)  # TensorFlow's op wants equal strides
        x = self._layout.enter(x)
        y = convolutions.separable_conv2d(x, depthwise, pointwise, strides, padding, rates)
        return self._layout.leave(y)


class SeparableConv1D(_Separable):
    """Filters each channel of a sequence by itself, and then mixes the channels."""

    rank = 1


class SeparableConv2D(_Separable):
    """Filters each channel of an image by itself, and then mixes the channels."""

    rank = 2


class _Transposed(_ConvLayer):
    def __init__(
        self,
        filters: int,
        kernel_size: PerAxis,
        strides: PerAxis = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        activation: Activation = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = "zeros",
        kernel_regularizer: Regularizer = None,
        bias_regularizer: Regularizer = None,
        activity_regularizer: Regularizer = None,
        kernel_constraint: Constraint = None,
        bias_constraint: Constraint = None,
        trainable: bool = True,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            filters=filters,
            kernel_size=kernel_size,
            strides=strides,
            padding=padding,
            data_format=data_format,
            activation=activation,
            use_bias=use_bias,
            kernel_initializer=kernel_initializer,
            bias_initializer=bias_initializer,
            kernel_regularizer=kernel_regularizer,
            bias_regularizer=bias_regularizer,
            activity_regularizer=activity_regularizer,
            kernel_constraint=kernel_constraint,
            bias_constraint=bias_constraint,
            trainable=trainable,
            name=name,
            **kwargs,
        )

    def build(self, input_shape: Any) -> None:
        shape = [*self.kernel_size, self.filters, self._input_channels(input_shape)]
        self.kernel = self._add_configured("kernel", shape)
        self._add_bias(self.filters)

    def _convolve(self, x: Tensor, padding: str) -> Tensor:
        x = self._layout.enter(x)
        batch, *sizes, _ = array.unstack(array.shape(x), self.rank + 2)
        larger = [
            size * stride + (max(window - stride, 0) if padding == "VALID" else 0)
            for size, window, stride in zip(sizes, self.kernel_size, self.strides)
        ]
        shape = [batch, *larger, self.filters]
        y = convolutions.conv_transpose(x, self.kernel, shape, self.strides, padding)
        return self._layout.leave(y)


class Conv2DTranspose(_Transposed):
    """The transpose of a 2-D convolution, which makes images `strides` times as large."""

    rank = 2


class Conv3DTranspose(_Transposed):
    """The transpose of a 3-D convolution, which makes volumes `strides` times as large."""

    rank = 3


_REUSE = (None, "name")
conv1d = function_form(Conv1D, "conv1d", reuse=_REUSE)
conv2d = function_form(Conv2D, "conv2d", reuse=_REUSE)
conv3d = function_form(Conv3D, "conv3d", reuse=_REUSE)
separable_conv1d = function_form(SeparableConv1D, "separable_conv1d", reuse=_REUSE)
separable_conv2d = function_form(SeparableConv2D, "separable_conv2d", reuse=_REUSE)
conv2d_transpose = function_form(Conv2DTranspose, "conv2d_transpose", reuse=_REUSE)
conv3d_transpose = function_form(Conv3DTranspose, "conv3d_transpose", reuse=_REUSE)

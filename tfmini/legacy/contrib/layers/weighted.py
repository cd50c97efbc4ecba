"""Layers with weights: a product, then a bias or else a normalizer, then an activation."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from tfmini import api as tf
from tfmini.framework.build import TensorLike
from tfmini.legacy.contrib.framework import add_arg_scope, model_variable
from tfmini.legacy.contrib.layers.initializers import xavier_initializer
from tfmini.legacy.contrib.layers.scoping import collect_named_outputs, data_format_of, layer_scope

__all__ = [
    "conv1d", "conv2d", "conv2d_transpose", "conv3d", "convolution", "convolution1d",
    "convolution2d", "convolution2d_transpose", "convolution3d", "embed_sequence",
    "fully_connected", "linear", "relu", "separable_conv2d", "separable_convolution2d",
]  # fmt: skip

_XAVIER, _ZEROS = xavier_initializer(), tf.zeros_initializer()


def _layer(
    make: Callable[..., Callable[[Any], tf.Tensor]],
    default_name: str,
    kernels: tuple[str, ...],
    inputs: TensorLike,
    activation_fn: Callable[..., Any] | None = tf.nn.relu,
    normalizer_fn: Callable[..., Any] | None = None,
    normalizer_params: Mapping[str, Any] | None = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = _ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> tf.Tensor:
    """Applies a core layer. Every layer here takes the arguments that follow `inputs`."""
    with layer_scope(scope, default_name, inputs, reuse, variables_collections) as opened:
        layer = make(
            **{f"{kernel}_initializer": weights_initializer for kernel in kernels},
            **{f"{kernel}_regularizer": weights_regularizer for kernel in kernels},
            use_bias=normalizer_fn is None and biases_initializer is not None,
            bias_initializer=biases_initializer,
            bias_regularizer=biases_regularizer,
            trainable=trainable,
            name=opened.name,
            _scope=opened,
            _reuse=reuse,
        )
        outputs = layer(tf.convert_to_tensor(inputs))
        if normalizer_fn is not None:
            outputs = normalizer_fn(outputs, **(normalizer_params or {}))
        if activation_fn is not None:
            outputs = activation_fn(outputs)
        return collect_named_outputs(outputs_collections, opened.name, outputs)


@add_arg_scope
def fully_connected(inputs: TensorLike, num_outputs: int, *args: Any, **options: Any) -> tf.Tensor:
    """`tf.layers.dense`, with a ReLU unless `activation_fn` says otherwise."""
    make = functools.partial(tf.layers.Dense, num_outputs)
    return _layer(make, "fully_connected", ("kernel",), inputs, *args, **options)


relu = functools.partial(fully_connected, activation_fn=tf.nn.relu)
linear = functools.partial(fully_connected, activation_fn=None)

_CONVOLUTIONS = {3: tf.layers.Conv1D, 4: tf.layers.Conv2D, 5: tf.layers.Conv3D}


def _convolution(name: str, rank: int | None) -> Callable[..., tf.Tensor]:
    @add_arg_scope
    def convolve(
        inputs: TensorLike,
        num_outputs: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: str = "SAME",
        data_format: str | None = None,
        rate: Any = 1,
        *args: Any,
        **options: Any,
    ) -> tf.Tensor:
        """A convolution, with a ReLU unless `activation_fn` says otherwise."""
        x = tf.convert_to_tensor(inputs)
        layer_class = _CONVOLUTIONS.get(rank or x.shape.rank or 0)
        if layer_class is None:
            raise ValueError(f"a convolution needs an input of rank 3, 4 or 5, not {x.shape}")
        window = kernel_size, stride, padding, data_format_of(data_format), rate
        make = functools.partial(layer_class, num_outputs, *window)
        return _layer(make, "Conv", ("kernel",), x, *args, **options)

    convolve.__name__ = name  # `repeat` names its scopes after it
    return convolve


convolution = _convolution("convolution", None)
conv1d = convolution1d = _convolution("convolution1d", 3)
# Early versions took an input of any rank, and scripts rely on that.
conv2d = convolution2d = _convolution("convolution2d", None)
conv3d = convolution3d = _convolution("convolution3d", 5)


@add_arg_scope
def conv2d_transpose(
    inputs: TensorLike,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str = "NHWC",
    *args: Any,
    **options: Any,
) -> tf.Tensor:
    """`tf.layers.conv2d_transpose`, with a ReLU unless `activation_fn` says otherwise."""
    window = kernel_size, stride, padding, data_format_of(data_format)
    make = functools.partial(tf.layers.Conv2DTranspose, num_outputs, *window)
    return _layer(make, "Conv2d_transpose", ("kernel",), inputs, *args, **options)


class _Depthwise(tf.layers.SeparableConv2D):
    """The first half of a separable convolution."""

    def build(self, input_shape: Any) -> None:
        channels = self._input_channels(input_shape)
        shape = [*self.kernel_size, channels, self.depth_multiplier]
        self.depthwise_kernel = self._add_configured("depthwise", shape, "depthwise_kernel")
        self._add_bias(channels * self.depth_multiplier)

    def _convolve(self, x: tf.Tensor, padding: str) -> tf.Tensor:
        strides = [1, *self.strides]
        strides.insert(1 if self._layout.channels_first else 3, 1)
        kernel, data_format = self.depthwise_kernel, self._layout.data_format
        return tf.nn.depthwise_conv2d(
            x, kernel, strides, padding, self.dilation_rate, data_format=data_format
        )


@add_arg_scope
def separable_conv2d(
    inputs: TensorLike,
    num_outputs: int | None,
    kernel_size: Any,
    depth_multiplier: int = 1,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str = "NHWC",
    rate: Any = 1,
    **options: Any,
) -> tf.Tensor:
    """A depthwise convolution and, unless `num_outputs` is None, a pointwise one."""
    layer_class = _Depthwise if num_outputs is None else tf.layers.SeparableConv2D
    window = kernel_size, stride, padding, data_format_of(data_format), rate
    make = functools.partial(layer_class, num_outputs or 1, *window, int(depth_multiplier))
    return _layer(make, "SeparableConv2d", ("depthwise", "pointwise"), inputs, **options)


convolution2d_transpose = conv2d_transpose
separable_convolution2d = separable_conv2d


def embed_sequence(
    ids: TensorLike,
    vocab_size: int | None = None,
    embed_dim: int | None = None,
    unique: bool = False,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: Any = None,
) -> tf.Tensor:
    """A learned vector for each id. `unique` is a hint: repeated ids are always fetched once."""
    shape = [vocab_size, embed_dim] if vocab_size and embed_dim else None
    if shape is None and not (reuse or tf.get_variable_scope().reuse):
        raise ValueError("embed_sequence needs vocab_size and embed_dim, unless it is reusing")
    with tf.variable_scope(scope, "EmbedSequence", [ids], reuse=reuse):
        table = model_variable("embeddings", shape, tf.float32, initializer, regularizer, trainable)
        return tf.nn.embedding_lookup(table, ids)

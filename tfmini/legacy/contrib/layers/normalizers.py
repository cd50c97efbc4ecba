"""Batch, layer and instance normalization."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tfmini import api as tf
from tfmini.framework.build import TensorLike
from tfmini.legacy.contrib.framework import add_arg_scope
from tfmini.legacy.contrib.layers.scoping import collect_named_outputs, data_format_of, layer_scope

__all__ = ["batch_norm", "instance_norm", "layer_norm"]


class _BatchNorm(tf.layers.BatchNormalization):
    """Keeps its updates out of UPDATE_OPS, since the caller chooses where they go."""

    def add_update(self, updates: Any, inputs: Any = None) -> None:
        self._updates.append(updates)


@add_arg_scope
def batch_norm(
    inputs: TensorLike,
    decay: TensorLike = 0.999,
    center: bool = True,
    scale: bool = False,
    epsilon: float = 0.001,
    activation_fn: Callable[..., Any] | None = None,
    param_initializers: Mapping[str, Any] | None = None,
    param_regularizers: Mapping[str, Any] | None = None,
    updates_collections: Any = tf.GraphKeys.UPDATE_OPS,
    is_training: TensorLike = True,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    batch_weights: None = None,
    fused: bool | None = None,
    data_format: str = "NHWC",
    zero_debias_moving_mean: bool = False,
    scope: Any = None,
    renorm: bool = False,
) -> tf.Tensor:
    """With `updates_collections=None`, the averages move whenever the result is computed."""
    if batch_weights is not None or zero_debias_moving_mean:
        name = "zero_debias_moving_mean" if zero_debias_moving_mean else "batch_weights"
        raise NotImplementedError(f"tfmini's batch_norm has no {name}; omit it")
    x = tf.convert_to_tensor(inputs)
    with layer_scope(scope, "BatchNorm", x, reuse, variables_collections) as opened:
        layer = _BatchNorm(
            axis=1 if data_format_of(data_format) == "channels_first" else -1,
            momentum=decay,
            epsilon=epsilon,
            **{f"{key}_initializer": each for key, each in (param_initializers or {}).items()},
            **{f"{key}_regularizer": each for key, each in (param_regularizers or {}).items()},
            center=center,
            scale=scale,
            trainable=trainable,
            name=opened.name,
            renorm=renorm,
            fused=fused,
            _scope=opened,
            _reuse=reuse,
        )
        outputs: tf.Tensor = layer(x, training=is_training)
        if updates_collections is None:
            with tf.control_dependencies(layer.updates):
                outputs = tf.identity(outputs)
        else:
            for update in layer.updates:
                tf.add_to_collections(updates_collections, update)
        outputs = outputs if activation_fn is None else activation_fn(outputs)
        return collect_named_outputs(outputs_collections, opened.name, outputs)


def _parameters(
    x: tf.Tensor,
    shape: Sequence[int | None],
    wanted: Mapping[str, bool],
    initializers: Mapping[str, Any] | None,
    trainable: bool,
) -> list[Any]:
    """`beta` and `gamma`, each None unless it is wanted."""
    starts = {
        "beta": tf.zeros_initializer(),
        "gamma": tf.ones_initializer(),
        **(initializers or {}),
    }
    return [
        tf.get_variable(name, shape, x.dtype, starts[name], trainable=trainable) if on else None
        for name, on in wanted.items()
    ]


@add_arg_scope
def layer_norm(
    inputs: TensorLike,
    center: bool = True,
    scale: bool = True,
    activation_fn: Callable[..., Any] | None = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    begin_norm_axis: int = 1,
    begin_params_axis: int = -1,
    scope: Any = None,
) -> tf.Tensor:
    """Normalizes each example over the axes from `begin_norm_axis` on."""
    x = tf.convert_to_tensor(inputs)
    sizes = x.shape.as_list()
    with layer_scope(scope, "LayerNorm", x, reuse, variables_collections) as opened:
        wanted = {"beta": center, "gamma": scale}
        beta, gamma = _parameters(x, sizes[begin_params_axis:], wanted, None, trainable)
        axes = list(range(len(sizes))[begin_norm_axis:])
        mean, variance = tf.nn.moments(x, axes, keep_dims=True)
        epsilon = 1e-3 if x.dtype == tf.float16 else 1e-12
        outputs = tf.nn.batch_normalization(x, mean, variance, beta, gamma, epsilon)
        outputs = outputs if activation_fn is None else activation_fn(outputs)
        return collect_named_outputs(outputs_collections, opened.name, outputs)


@add_arg_scope
def instance_norm(
    inputs: TensorLike,
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-6,
    activation_fn: Callable[..., Any] | None = None,
    param_initializers: Mapping[str, Any] | None = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
    scope: Any = None,
) -> tf.Tensor:
    """Normalizes each channel of each example over its positions."""
    x = tf.convert_to_tensor(inputs)
    sizes = x.shape.as_list()
    channel = 1 if data_format_of(data_format) == "channels_first" else len(sizes) - 1
    with layer_scope(scope, "InstanceNorm", x, reuse, variables_collections) as opened:
        wanted = {"beta": center, "gamma": scale}
        found = _parameters(x, [sizes[channel]], wanted, param_initializers, trainable)
        spread = [-1] + [1] * (len(sizes) - 1 - channel)
        beta, gamma = (None if each is None else tf.reshape(each, spread) for each in found)
        axes = [axis for axis in range(1, len(sizes)) if axis != channel]
        mean, variance = tf.nn.moments(x, axes, keep_dims=True)
        outputs = tf.nn.batch_normalization(x, mean, variance, beta, gamma, epsilon)
        outputs = outputs if activation_fn is None else activation_fn(outputs)
        return collect_named_outputs(outputs_collections, opened.name, outputs)

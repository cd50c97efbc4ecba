"""Layers that have no variables, and the two ways to apply a layer several times."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from tfmini import api as tf
from tfmini.framework.build import TensorLike
from tfmini.framework.nest import as_list
from tfmini.legacy.contrib.framework import add_arg_scope
from tfmini.legacy.contrib.layers.scoping import (
    collect_named_outputs,
    convert_collection_to_dict,
    data_format_of,
)

__all__ = [
    "avg_pool2d", "collect_named_outputs", "convert_collection_to_dict", "dropout", "flatten",
    "max_pool2d", "one_hot_encoding", "repeat", "softmax", "stack",
]  # fmt: skip


def _pooling(layer_class: Callable[..., Any], default_name: str) -> Callable[..., tf.Tensor]:
    @add_arg_scope
    def pool(
        inputs: TensorLike,
        kernel_size: Any,
        stride: Any = 2,
        padding: str = "VALID",
        data_format: str = "NHWC",
        outputs_collections: Any = None,
        scope: str | None = None,
    ) -> tf.Tensor:
        """Pools windows of an image, two pixels apart by default."""
        with tf.name_scope(scope, default_name, [inputs]) as name:
            layer = layer_class(kernel_size, stride, padding, data_format_of(data_format))
            outputs = layer.call(tf.convert_to_tensor(inputs))
            return collect_named_outputs(outputs_collections, name, outputs)

    return pool


max_pool2d = _pooling(tf.layers.MaxPooling2D, "MaxPool2D")
avg_pool2d = _pooling(tf.layers.AveragePooling2D, "AvgPool2D")


@add_arg_scope
def dropout(
    inputs: TensorLike,
    keep_prob: TensorLike = 0.5,
    noise_shape: TensorLike = None,
    is_training: TensorLike = True,
    outputs_collections: Any = None,
    scope: str | None = None,
    seed: int | None = None,
) -> tf.Tensor:
    with tf.name_scope(scope, "Dropout", [inputs]) as name:
        layer = tf.layers.Dropout(1 - keep_prob, noise_shape, seed)
        outputs = layer.call(tf.convert_to_tensor(inputs), is_training)
        return collect_named_outputs(outputs_collections, name, outputs)


@add_arg_scope
def flatten(
    inputs: TensorLike, outputs_collections: Any = None, scope: str | None = None
) -> tf.Tensor:
    with tf.name_scope(scope, "Flatten", [inputs]) as name:
        return collect_named_outputs(outputs_collections, name, tf.layers.flatten(inputs))


@add_arg_scope
def softmax(logits: TensorLike, scope: str | None = None) -> tf.Tensor:
    return tf.nn.softmax(logits, name=scope or "softmax")


@add_arg_scope
def one_hot_encoding(
    labels: TensorLike,
    num_classes: int,
    on_value: TensorLike = 1.0,
    off_value: TensorLike = 0.0,
    outputs_collections: Any = None,
    scope: str | None = None,
) -> tf.Tensor:
    with tf.name_scope(scope, "OneHotEncoding", [labels]) as name:
        outputs = tf.one_hot(labels, num_classes, on_value, off_value)
        return collect_named_outputs(outputs_collections, name, outputs)


def _chain(
    default_name: str,
    inputs: TensorLike,
    layer: Callable[..., tf.Tensor],
    calls: Iterable[Iterable[Any]],
    scope: Any = None,
    **options: Any,
) -> tf.Tensor:
    prefix = scope or getattr(layer, "__name__", None) or default_name.lower()
    with tf.variable_scope(scope, default_name, [inputs]):
        outputs = tf.convert_to_tensor(inputs)
        for number, args in enumerate(calls, 1):
            outputs = layer(outputs, *args, scope=f"{prefix}_{number}", **options)
        return outputs


def repeat(
    inputs: TensorLike, repetitions: int, layer: Callable[..., Any], *args: Any, **kwargs: Any
) -> tf.Tensor:
    """Applies `layer` again and again, in the scopes `scope/scope_1` and so on."""
    return _chain("Repeat", inputs, layer, [args] * repetitions, **kwargs)


def stack(
    inputs: TensorLike, layer: Callable[..., Any], stack_args: Iterable[Any], **kwargs: Any
) -> tf.Tensor:
    """Applies `layer` once for each argument, or tuple of arguments, in `stack_args`."""
    calls = [as_list(each) for each in stack_args]
    return _chain("Stack", inputs, layer, calls, **kwargs)

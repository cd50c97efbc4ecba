"""`tf.contrib.metrics`: some of `tf.metrics`, with the predictions before the labels."""

from collections.abc import Callable
from typing import Any

from tfmini import api as tf
from tfmini.framework.build import TensorLike

__all__ = [
    "accuracy", "streaming_accuracy", "streaming_auc", "streaming_mean",
    "streaming_mean_absolute_error", "streaming_mean_squared_error", "streaming_precision",
    "streaming_recall",
]  # fmt: skip


def _predictions_first(metric: Callable[..., Any]) -> Callable[..., Any]:
    def streaming(predictions: TensorLike, labels: TensorLike, *args: Any, **options: Any) -> Any:
        return metric(labels, predictions, *args, **options)

    streaming.__doc__ = metric.__doc__
    return streaming


streaming_accuracy = _predictions_first(tf.metrics.accuracy)
streaming_auc = _predictions_first(tf.metrics.auc)
streaming_mean = tf.metrics.mean
streaming_mean_absolute_error = _predictions_first(tf.metrics.mean_absolute_error)
streaming_mean_squared_error = _predictions_first(tf.metrics.mean_squared_error)
streaming_precision = _predictions_first(tf.metrics.precision)
streaming_recall = _predictions_first(tf.metrics.recall)


def accuracy(predictions: TensorLike, labels: TensorLike, *, name: str | None = None) -> tf.Tensor:
    """The share of this batch's predictions that equal their labels."""
    return tf.reduce_mean(tf.to_float(tf.equal(predictions, labels)), name=name)

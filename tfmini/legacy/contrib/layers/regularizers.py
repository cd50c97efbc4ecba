"""Functions from weights to a penalty, which is None where the scale is zero."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from tfmini import api as tf
from tfmini.framework.build import TensorLike

__all__ = [
    "apply_regularization",
    "l1_l2_regularizer",
    "l1_regularizer",
    "l2_regularizer",
    "sum_regularizer",
]

Regularizer: TypeAlias = Callable[[Any], tf.Tensor | None]


def _scaled(size: Callable[[Any], tf.Tensor], scale: TensorLike, name: str) -> Regularizer:
    if not tf.is_tensor(scale) and scale < 0:
        raise ValueError(f"a regularizer's scale must not be negative, but is {scale}")

    def penalty(weights: Any) -> tf.Tensor | None:
        if not tf.is_tensor(scale) and scale == 0:
            return None
        with tf.name_scope(name, values=[weights]) as scope:
            return tf.multiply(size(weights), scale, name=scope)

    return penalty


def l1_regularizer(scale: TensorLike, scope: str | None = None) -> Regularizer:
    """`scale * sum(abs(weights))`."""
    return _scaled(lambda weights: tf.reduce_sum(tf.abs(weights)), scale, scope or "l1_regularizer")


def l2_regularizer(scale: TensorLike, scope: str | None = None) -> Regularizer:
    """`scale * sum(weights ** 2) / 2`."""
    return _scaled(tf.nn.l2_loss, scale, scope or "l2_regularizer")


def sum_regularizer(
    regularizer_list: Iterable[Regularizer | None], scope: str | None = None
) -> Regularizer:
    regularizers = [each for each in regularizer_list if each is not None]

    def penalty(weights: Any) -> tf.Tensor | None:
        with tf.name_scope(scope, "sum_regularizer", [weights]):
            return _total(each(weights) for each in regularizers)

    return penalty


def l1_l2_regularizer(
    scale_l1: TensorLike = 1.0, scale_l2: TensorLike = 1.0, scope: str | None = None
) -> Regularizer:
    return sum_regularizer([l1_regularizer(scale_l1), l2_regularizer(scale_l2)], scope)


def _total(penalties: Iterable[tf.Tensor | None]) -> tf.Tensor | None:
    present = [each for each in penalties if each is not None]
    return tf.add_n(present) if present else None


def apply_regularization(
    regularizer: Regularizer, weights_list: Iterable[Any] | None = None
) -> tf.Tensor:
    """The summed penalty of these weights, or of WEIGHTS. It joins REGULARIZATION_LOSSES."""
    weights = list(weights_list or tf.get_collection(tf.GraphKeys.WEIGHTS))
    if not weights:
        raise ValueError("there are no weights to regularize; pass weights_list")
    with tf.name_scope("get_regularization_penalty", values=weights):
        total = _total(map(regularizer, weights))
        total = tf.constant(0.0) if total is None else total
    tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, total)
    return total

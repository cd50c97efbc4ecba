"""`tf.contrib.seq2seq`: the loss. tfmini has no decoders."""

from collections.abc import Callable

from tfmini import api as tf
from tfmini.framework.build import TensorLike
from tfmini.ops.dense.casts import narrowed, widened

__all__ = ["sequence_loss"]


def sequence_loss(
    logits: TensorLike,
    targets: TensorLike,
    weights: TensorLike,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Callable[..., tf.Tensor] | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """The weighted cross-entropy of `[batch, time, classes]` logits."""
    with tf.name_scope(name, "sequence_loss", [logits, targets, weights]):
        logits = tf.convert_to_tensor(logits)
        weights = tf.convert_to_tensor(weights, logits.dtype)
        logits.shape.assert_has_rank(3)
        weights.shape.assert_has_rank(2)
        flat = (softmax_loss_function or tf.nn.sparse_softmax_cross_entropy_with_logits)(
            labels=tf.reshape(targets, [-1]), logits=tf.reshape(logits, [-1, tf.shape(logits)[2]])
        )
        losses: tf.Tensor = tf.reshape(flat, tf.shape(weights)) * weights
        axes = [
            axis for axis, on in enumerate((average_across_batch, average_across_timesteps)) if on
        ]
        if axes:
            total, weight = (tf.reduce_sum(widened(each), axes) for each in (losses, weights))
            losses = narrowed(total / (weight + 1e-12), losses)
        return losses

"""`tf.contrib.legacy_seq2seq`, where a sequence is a list with a tensor for each time step."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

from tfmini import api as tf
from tfmini.framework.build import TensorLike

__all__ = ["basic_rnn_seq2seq", "rnn_decoder", "sequence_loss", "sequence_loss_by_example"]


def sequence_loss_by_example(
    logits: Sequence[TensorLike],
    targets: Sequence[TensorLike],
    weights: Sequence[TensorLike],
    average_across_timesteps: bool = True,
    softmax_loss_function: Callable[..., tf.Tensor] | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """The weighted cross-entropy of each sequence in the batch."""
    if not len(logits) == len(targets) == len(weights):
        counts = f"{len(logits)}, {len(targets)} and {len(weights)}"
        raise ValueError(f"logits, targets and weights must be equally long, but have {counts}")

    def entropy(labels: TensorLike, scores: TensorLike) -> tf.Tensor:
        if softmax_loss_function is not None:
            return softmax_loss_function(labels=labels, logits=scores)
        labels = tf.reshape(labels, [-1])
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=scores)

    with tf.name_scope(name, "sequence_loss_by_example", [*logits, *targets]):
        steps = zip(map(entropy, targets, logits), weights)
        total: tf.Tensor = tf.add_n([loss * weight for loss, weight in steps])
        if average_across_timesteps:
            total /= tf.add_n(list(weights)) + 1e-12
        return total


def sequence_loss(
    logits: Sequence[TensorLike],
    targets: Sequence[TensorLike],
    weights: Sequence[TensorLike],
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Callable[..., tf.Tensor] | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """The mean, or the sum, of `sequence_loss_by_example`."""
    with tf.name_scope(name, "sequence_loss", [*logits, *targets]):
        losses = sequence_loss_by_example(
            logits, targets, weights, average_across_timesteps, softmax_loss_function
        )
        return tf.reduce_mean(losses) if average_across_batch else tf.reduce_sum(losses)


def rnn_decoder(
    decoder_inputs: Sequence[TensorLike],
    initial_state: Any,
    cell: Callable[[Any, Any], Any],
    loop_function: Callable[[tf.Tensor, int], tf.Tensor] | None = None,
    scope: Any = None,
) -> tuple[list[tf.Tensor], Any]:
    """Runs a cell over the inputs. A `loop_function` makes each later input of the last output."""
    outputs: list[tf.Tensor] = []
    state = initial_state
    with tf.variable_scope(scope or "rnn_decoder") as opened:
        for step, given in enumerate(decoder_inputs):
            if outputs:
                opened.reuse_variables()
            if outputs and loop_function is not None:
                with tf.variable_scope("loop_function"):
                    given = loop_function(outputs[-1], step)
            output, state = cell(given, state)
            outputs.append(output)
    return outputs, state


def basic_rnn_seq2seq(
    encoder_inputs: Sequence[TensorLike],
    decoder_inputs: Sequence[TensorLike],
    cell: tf.nn.rnn_cell.RNNCell,
    dtype: Any = tf.float32,
    scope: Any = None,
) -> tuple[list[tf.Tensor], Any]:
    """An encoder, and a decoder that starts from its last state. They share no variables."""
    with tf.variable_scope(scope or "basic_rnn_seq2seq"):
        _, state = tf.nn.static_rnn(copy.deepcopy(cell), encoder_inputs, dtype=dtype)
        return rnn_decoder(decoder_inputs, state, cell)

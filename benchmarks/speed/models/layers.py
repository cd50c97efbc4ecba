"""Layers that several of the benchmarks' models share."""

import math
from collections.abc import Callable

from benchmarks.speed.models.builder import (
    Framework,
    Tensor,
)


def layer_norm(tf: Framework, x: Tensor, name: str) -> Tensor:
    with tf.variable_scope(name):
        scale = tf.get_variable("scale", x.shape[-1:], initializer=tf.ones_initializer())
        offset = tf.get_variable("offset", x.shape[-1:], initializer=tf.zeros_initializer())
    mean, variance = tf.nn.moments(x, [len(x.shape) - 1], keep_dims=True)
    return (x - mean) * tf.rsqrt(variance + 1e-6) * scale + offset


def gelu(tf: Framework, x: Tensor) -> Tensor:
    return 0.5 * x * (1 + tf.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * tf.pow(x, 3))))


def split_heads(tf: Framework, x: Tensor, heads: int) -> Tensor:
    """From [batch, length, width] to [batch, heads, length, width / heads]."""
    batch, length, width = tf.shape(x)[0], tf.shape(x)[1], int(x.shape[2])
    return tf.transpose(tf.reshape(x, [batch, length, heads, width // heads]), [0, 2, 1, 3])


def attend(tf: Framework, queries: Tensor, keys: Tensor, values: Tensor, allowed: Tensor) -> Tensor:
    """Takes split heads and gives joined ones. `allowed` is 1 where a query may see a key."""
    heads, depth = int(queries.shape[1]), int(queries.shape[3])
    scores = tf.matmul(queries, keys, transpose_b=True) / math.sqrt(depth)
    mixed = tf.matmul(tf.nn.softmax(scores - 1e4 * (1 - allowed)), values)
    batch, length = tf.shape(mixed)[0], tf.shape(mixed)[2]
    return tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [batch, length, heads * depth])


def encoder_block(
    tf: Framework, x: Tensor, mask: Tensor, heads: int, activation: Callable[[Tensor], Tensor]
) -> Tensor:
    """A Transformer's, normalized after each residual. `mask` is 0 at padding."""
    width = int(x.shape[2])
    queries, keys, values = (split_heads(tf, tf.layers.dense(x, width), heads) for _ in range(3))
    mixed = attend(tf, queries, keys, values, mask[:, None, None, :])
    x = layer_norm(tf, x + tf.layers.dense(mixed, width), "after_attention")
    hidden = tf.layers.dense(x, 4 * width, activation)
    return layer_norm(tf, x + tf.layers.dense(hidden, width), "after_feed_forward")


def cross_entropy(tf: Framework, labels: Tensor, logits: Tensor) -> Tensor:
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)

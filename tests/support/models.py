"""Small models, written once for tfmini and TensorFlow, each of which reads the other's files."""

import numpy as np
import pytest

import tfmini
from tests.support.oracle import tensorflow

FEED = {
    "x:0": np.linspace(-1, 1, 12, dtype=np.float32).reshape(4, 3),
    "ids:0": np.array([0, 6, 3, 3]),
}


class _TensorFlow:
    """Stands for the oracle, which is imported only when a test uses it."""

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(tensorflow(), name)


_THEIRS = _TensorFlow()

between_libraries = pytest.mark.parametrize(
    ("writer", "reader"),
    [(tfmini, tfmini), (tfmini, _THEIRS), (_THEIRS, tfmini)],
    ids=["own", "to tensorflow", "from tensorflow"],
)


def each_library(name):
    return pytest.mark.parametrize(name, [tfmini, _THEIRS], ids=["tfmini", "tensorflow"])


def build(tf, parts=3, use_resource=False):
    """A partitioned table, a loop with a branch in it, and Adam: `y`, `loss` and `train`."""
    values = np.random.default_rng(0)
    x = tf.placeholder(tf.float32, (None, 3), "x")
    ids = tf.placeholder(tf.int64, (None,), "ids")
    with tf.variable_scope("", use_resource=use_resource):
        rows = tf.constant(values.normal(size=(7, 3)), tf.float32)
        partitioner = tf.fixed_size_partitioner(parts)
        table = tf.get_variable("table", (7, 3), initializer=rows, partitioner=partitioner)
        w = tf.get_variable("w", initializer=values.normal(size=(3, 3)).astype(np.float32))

    def body(i, h):
        h = tf.matmul(h, w)
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: tf.tanh(h), lambda: h * x)

    start = x + tf.nn.embedding_lookup(table, ids, partition_strategy="div")
    _, h = tf.while_loop(lambda i, h: i < 3, body, [0, start])
    loss = tf.reduce_mean(tf.square(tf.identity(h, "y") - 1), name="loss")
    step = tf.train.get_or_create_global_step()
    tf.train.AdamOptimizer(0.05).minimize(loss, step, name="Adam")
    tf.add_to_collection("outputs", h)


def train(session, steps=3):
    """The loss after each step."""
    losses = []
    for _ in range(steps):
        session.run("Adam", FEED)
        losses.append(session.run("loss:0", FEED))
    return losses

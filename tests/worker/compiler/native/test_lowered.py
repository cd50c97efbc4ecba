"""The kernels that only lowerings reach, on every instruction set, against NumPy's kernels."""

import numpy as np

import tfmini as tf
from tests.support.compiled import compare
from tests.support.differential import ints, rand


def test_reductions_and_rankings(cpu):
    def build(x):
        return [
            *(op(x, axis) for op in (tf.reduce_sum, tf.reduce_max, tf.argmin) for axis in (0, 1)),
            tf.reduce_any(x > 1.99, 1),
            tf.cumsum(x, 0, reverse=True),
            tf.nn.softmax(x),
            *tf.nn.top_k(x, 36),
        ]

    x = rand(301, 37)
    x[5, 7:9] = x[300, 36] = np.nan
    assert len(compare(build, x)) == 1


def test_a_sparse_step_with_dropout(cpu):
    def build(ids, labels):
        table = tf.Variable(np.linspace(-1, 1, 9000 * 19, dtype=np.float32).reshape(-1, 19))
        logits = tf.nn.dropout(tf.gather(table, ids), rate=0.2) + tf.random_normal([19])
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
        return losses, tf.train.AdagradOptimizer(0.1).minimize(tf.reduce_sum(losses))

    assert len(compare(build, ints(9000, 3001), ints(19, 3001), runs=2)) == 1

import numpy as np

import tfmini as tf
from tests.support.graphs import PS, of_type, stages


def test_equal_chains_become_one():
    x = tf.placeholder(tf.float32)
    merged = stages([tf.exp(x * 2), tf.exp(x * 2)], [x])["cse"]
    assert len(of_type(merged, "Exp")) == len(of_type(merged, "Const")) == 1
    assert merged.results[0] == merged.results[1]


def test_nodes_that_differ_in_any_way_are_kept():
    x = tf.placeholder(tf.float32, [2, 2])
    fetches = [tf.matmul(x, x), tf.matmul(x, x, transpose_a=True)]
    with tf.device(PS):
        fetches.append(tf.matmul(x, x))
    with tf.control_dependencies([tf.no_op()]):
        fetches.append(tf.matmul(x, x))
    assert len(of_type(stages(fetches, [x])["cse"], "MatMul")) == 4


def test_zero_and_minus_zero_are_different_constants():
    x = tf.placeholder(tf.float32)
    assert tf.Session().run([x / 0.0, x / -0.0], {x: 1}) == [np.inf, -np.inf]


def test_merged_fetches_do_not_share_an_array():
    x = tf.placeholder(tf.float32)
    first, second = tf.Session().run([x + 1, x + 1], {x: [1, 2]})
    first[:] = 0
    assert second.tolist() == [2, 3]


def test_s19_random_ops_are_never_merged_or_folded():
    pair = [tf.random_uniform([100]), tf.random_uniform([100])]
    with tf.Session() as session:
        draws = session.run(pair) + session.run(pair)
    assert len({draw.tobytes() for draw in draws}) == 4


def test_large_constants_that_differ_only_at_the_end_are_kept():
    x, first = tf.placeholder(tf.float32), np.zeros(5000, np.float32)
    second = np.append(first[1:], np.float32(1))
    assert [each[-1] for each in tf.Session().run([x + first, x + second], {x: 0})] == [0, 1]

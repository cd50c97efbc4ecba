import numpy as np
import pytest

import tfmini as tf
from tests.support.oracle import tensorflow


def dense_story(tf, reduction):
    each = tf.ConditionalAccumulator(tf.float32, [2], reduction_type=reduction)
    give, count, take = each.apply_grad, each.num_accumulated(), each.take_grad
    steps = [give([1.0, 2.0]), give([3.0, 6.0]), give([5.0, 1.0]), count, take(2), count]
    steps += [give([9.0, 9.0], 0), count, give([1.0, 1.0], 1), take(1), each.set_global_step(7)]
    return [*steps, give([2.0, 2.0], 6), give([4.0, 4.0], 8), take(1)]


def sparse_story(tf, reduction):
    each = tf.SparseConditionalAccumulator(tf.float32, [5, 2], reduction_type=reduction)
    slices = tf.IndexedSlices(tf.constant([[4.0, 4], [6, 6]]), tf.constant([2, 3]))
    steps = [
        each.apply_grad([0, 2], [[1.0, 1], [2, 2]], [5, 2]),
        each.apply_indexed_slices_grad(slices),
    ]
    steps += [each.num_accumulated(), list(each.take_grad(2)), each.apply_grad([1], [[9.0, 9]])]
    steps += [each.set_global_step(3), each.apply_grad([4], [[1.0, 2]], local_step=3)]
    taken = each.take_indexed_slices_grad(1)
    return [*steps, [taken.indices, taken.values, taken.dense_shape]]


@pytest.mark.parametrize("reduction", ["MEAN", "SUM"])
@pytest.mark.parametrize("story", [dense_story, sparse_story])
def test_accumulators_do_what_tensorflows_do(story, reduction):
    def told(tf):
        with tf.Graph().as_default(), tf.Session() as session:
            return [session.run(step) for step in story(tf, reduction)]

    np.testing.assert_equal(told(tf), told(tensorflow()))


def test_an_abandoned_take_consumes_nothing_and_says_what_it_lacked():
    accumulator = tf.ConditionalAccumulator(tf.float32)
    take = accumulator.take_grad(2)
    with tf.Session() as session:
        session.run(accumulator.apply_grad(1.0))
        session.run(accumulator.num_accumulated())
        with pytest.raises(tf.errors.DeadlineExceededError, match="it has 1 of 2 gradients"):
            session.run(take, options=tf.RunOptions(timeout_in_ms=1000))
        session.run(accumulator.apply_grad(3.0))
        assert session.run(take) == 2


def test_bad_input_is_refused():
    accumulator = tf.ConditionalAccumulator(tf.float32, shared_name="shared")
    rival = tf.ConditionalAccumulator(tf.float64, shared_name="shared")
    with tf.Session() as session:
        session.run(accumulator.apply_grad([1.0]))
        for op, message in [
            (accumulator.apply_grad([1.0, 2.0]), r"shape \[1\], but got \[2\]"),
            (accumulator.take_grad(0), "at least 1"),
            (rival.num_accumulated(), "this task holds 'shared'"),
        ]:
            with pytest.raises(tf.errors.InvalidArgumentError, match=message):
                session.run(op)

"""A cond is part of the one native call, whatever decides it."""

import numpy as np
import pytest

import tfmini as tf
from tests.support.compiled import compare, compare_runs
from tests.support.differential import ints, rand, raw_op
from tests.support.runtime import open_session


def test_a_fed_predicate_is_compiled_in_until_it_changes():
    x, flag, v = tf.placeholder(tf.float32, [5]), tf.placeholder(tf.bool, []), tf.Variable(rand(5))
    y = tf.cond(flag, lambda: x * v, lambda: v.assign_add(x))
    y = tf.cond(tf.logical_not(flag), lambda: y + 1, lambda: tf.tanh(y))
    used = compare_runs(y, [{x: rand(5), flag: each} for each in (True, True, False, True, False)])
    fixed, general = sorted(len(code.kernel_nodes) for code in used)
    assert fixed == 1 < general


def test_a_computed_predicate_follows_the_data():
    def build(x):
        v = tf.Variable(0.0)
        y = tf.cond(v < 2.5, lambda: x + v, lambda: x * v)
        with tf.control_dependencies([y]):
            return y, v.assign_add(1.0)

    assert len(compare(build, rand(3), runs=6)) == 1


def test_nested_branches_and_their_gradients_may_differ_in_shape():
    x, w = tf.placeholder(tf.float32, [None, 3]), tf.Variable(rand(3, 3))

    def positive():
        y = tf.tanh(tf.matmul(x, w))
        return tf.cond(x[0, 1] > 0, lambda: tf.concat([y, x], 0), lambda: tf.exp(y[1:]))

    y = tf.cond(x[0, 0] > 0, positive, lambda: tf.square(x[:1]) * w)
    feeds = [{x: rand(rows, 3)} for rows in (4, 2, 7, 1, 3, 5, 9, 2, 6, 40, 17, 2)]
    assert len({tuple(feed[x][0, :2] > 0) for feed in feeds}) == 4
    assert len(compare_runs([y, tf.gradients(y * y, [x, w])], feeds)) == 2


def test_a_check_in_a_branch_that_is_not_taken_does_not_fail():
    x, index = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.int32, [])
    y = tf.cond(index < tf.size(x), lambda: tf.gather(x, index) + x[index], lambda: -1.0)
    compare_runs(y, [{x: rand(n), index: i} for n, i in [(3, 1), (5, 2), (2, 2), (0, 7), (9, 8)]])


def test_a_case_takes_one_of_many_branches():
    x = tf.placeholder(tf.float32, [])
    y = tf.case([(x < limit, lambda limit=limit: x * limit) for limit in (1, 2, 3)], lambda: -x)
    compare_runs(y, [{x: value} for value in (0.5, 1.5, 2.5, 3.5)])


def test_an_optimizer_runs_only_in_its_branch():
    ids, table = tf.placeholder(tf.int32, [None]), tf.Variable(rand(9, 4))
    loss, optimizer = tf.reduce_sum(tf.gather(table, ids) ** 2), tf.train.AdamOptimizer(0.1)
    gradients = optimizer.compute_gradients(loss)
    step = tf.cond(ids[0] > 3, lambda: optimizer.apply_gradients(gradients), tf.no_op)
    compare_runs([loss, step], [{ids: ints(9, n)} for n in range(2, 12)])


def test_a_branch_that_is_not_taken_has_no_effect_across_regions():
    x, v = tf.placeholder(tf.float32, [3]), tf.Variable(rand(3))

    def update():
        with tf.control_dependencies([tf.digamma(x * 2 + 5) * 3]):
            return v.assign_add(np.ones(3, np.float32))

    y = tf.cond(x[0] > 0, update, lambda: x - 1)
    assert compare_runs(y, [{x: rand(3)} for _ in range(8)], native=False)


def test_a_tensor_of_the_branch_not_taken_cannot_be_fetched():
    x = tf.placeholder(tf.float32, [None])
    _, inside = raw_op(tf, "Switch", {"data": x, "pred": x[0] > 0})
    doubled = inside * 2
    with open_session(jit=True) as session:
        for size in (1, 2):
            assert session.run(doubled, {x: [1] * size}).tolist() == [2] * size
            with pytest.raises(tf.errors.InvalidArgumentError, match="not taken"):
                session.run(doubled, {x: [-1] * size})

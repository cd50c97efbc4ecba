import numpy as np
import pytest

import tfmini as tf
from tests.support.differential import check_error, check_op, rand
from tests.support.runtime import TASKS, open_session


@pytest.mark.parametrize("p", [True, False])
def test_nested_cond_to_second_order(p):
    def build(tf, p, x, y):
        def inner():
            return tf.cond(x[0] > y[0], lambda: x * y * y, lambda: tf.sin(x))

        return tf.cond(p, lambda: {"a": inner(), "b": x}, lambda: {"a": y * y, "b": tf.ones([3])})

    check_op(build, p, rand(3), rand(3), order=2)


@pytest.mark.parametrize("p", [True, False])
def test_variables_and_look_ups_in_branches(p):
    def build(tf, p):
        table, count = tf.Variable(np.arange(8.0).reshape(4, 2)), tf.Variable(0, trainable=False)
        rows = tf.cond(p, lambda: tf.gather(table, [1, 1]) ** 2, lambda: tf.gather(table, [3]))
        update = tf.cond(p, lambda: count.assign_add(1).op, tf.no_op)
        return rows, count + 0, tf.group(update)

    check_op(build, p, runs=2)


@pytest.mark.parametrize("p", [True, False])
def test_a_gradient_taken_inside_another_branch(p):
    def build(tf, p, x):
        y = tf.cond(p, lambda: tf.exp(x * x), lambda: tf.tanh(x))
        if tf.__name__ != "tfmini":  # which cannot, but must agree with the gradient outside
            return tf.gradients(y, x)
        return tf.cond(x[0] < 9, lambda: tf.gradients(y, x), lambda: x)

    check_op(build, p, rand(2))


def test_sparse_results():
    def build(tf, p, x):
        first = tf.SparseTensor([[0], [2]], x, [4])
        return tf.cond(p, lambda: first, lambda: tf.SparseTensor([[1]], x[:1], [3]))

    check_op(build, False, rand(2))


@pytest.mark.parametrize("n", [-1, 0, 2, 7])
def test_case_and_switch_case(n):
    def build(tf, n, x):
        pairs = [(n < 0, lambda: x), (n < 1, lambda: x * x), (n < 3, lambda: -x)]
        functions = [function for _, function in pairs]
        return (
            tf.case(pairs, default=lambda: x + 1),
            tf.switch_case(n, functions),
            tf.switch_case(n, dict(enumerate(functions)), default=lambda: x * 3),
        )

    check_op(build, np.int32(n), rand(2), unknown_shapes=False)


@pytest.mark.parametrize(
    ("build", "match"),
    [
        (lambda tf, x: tf.cond(x > 0, lambda: x, lambda: 1), "same dtypes"),
        (lambda tf, x: tf.cond(x > 0, lambda: (x, x), lambda: x), "same structure"),
        (lambda tf, x: tf.cond(x > 0, lambda: None, lambda: None), "must return"),
        (lambda tf, x: tf.cond(x > 0, x, x), "must be a function"),
        (lambda tf, x: tf.cond(True, lambda: x, lambda: x), "Python bool"),
        (lambda tf, x: tf.case([(x > 0, lambda: x)] * 2, lambda: x, True), "more than one"),
        (lambda tf, x: tf.case([(x < 0, lambda: x + 1)] * 2), "no default"),
        (lambda tf, x: tf.switch_case(tf.constant(0), {1: lambda: x}), "numbered"),
    ],
)
def test_errors(build, match):
    check_error(build, np.float32(1), match=match)


def test_the_branch_not_taken_runs_nothing_on_any_task():
    taken = tf.placeholder(tf.bool, [])
    counters = []
    for task in TASKS:
        with tf.device(task):
            counters.append(tf.Variable(0))

    def count_everywhere():
        total = 0
        for counter in counters:
            with tf.device(counter.device):
                once = counter.assign_add(1)
                total += tf.while_loop(lambda i: i < 1, lambda i, c=counter: c.assign_add(1), [0])
                total += once
        return total

    result = tf.cond(taken, count_everywhere, lambda: -1)
    with open_session(on_cluster=True) as session:
        session.run(tf.global_variables_initializer())
        assert session.run(result, {taken: False}) == -1
        assert session.run(counters) == [0, 0, 0]
        session.run(result, {taken: True})
        assert session.run(counters) == [2, 2, 2]


def test_a_tensor_of_a_branch_cannot_be_fetched():
    made = []
    tf.cond(tf.constant(True), lambda: made.append(tf.constant(1)) or made[0], lambda: 2)
    with open_session() as session, pytest.raises(ValueError, match="cannot fetch"):
        session.run(made)

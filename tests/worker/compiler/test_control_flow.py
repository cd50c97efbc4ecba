"""Branches and loops, compiled."""

import threading

import numpy as np
import pytest
from tfmini_worker.compiler.lowerings import loops

import tfmini as tf
from tests.support.compiled import compare, native_calls
from tests.support.differential import ints, rand
from tests.support.runtime import open_session


@pytest.mark.parametrize("flag", [False, True])
def test_a_fed_predicate_leaves_one_call(flag):
    def build(x, flag):
        v = tf.Variable(rand(5))
        y = tf.cond(flag, lambda: x * v, lambda: v.assign_add(x))
        return tf.cond(tf.logical_not(flag), lambda: y + 1, lambda: tf.tanh(y))

    assert len(compare(build, rand(5), flag, runs=2)) == 1


def test_a_computed_predicate_follows_the_data():
    def build(x):
        v = tf.Variable(0.0)
        y = tf.cond(v < 2.5, lambda: x + v, lambda: x * v)
        with tf.control_dependencies([y]):
            return y, v.assign_add(1.0)

    assert len(compare(build, rand(3), runs=6)) == 2


def test_a_branch_that_is_not_taken_has_no_effect_across_regions():
    def build(x, flag):
        v = tf.Variable(rand(3))

        def update():
            with tf.control_dependencies([tf.digamma(x * 2 + 5) * 3]):
                return v.assign_add(np.ones(3, np.float32))

        return tf.cond(flag, update, lambda: x - 1)

    for flag in (False, True):
        assert compare(build, rand(3), flag, runs=2)


def test_a_scan_and_its_gradient_are_one_call():
    def build(xs):
        w = tf.Variable(rand(4, 4))
        states = tf.scan(lambda h, x: tf.tanh(tf.matmul(h, w) + x), xs)
        loss = tf.reduce_sum(states * states)
        return loss, tf.gradients(loss, xs), tf.train.GradientDescentOptimizer(0.01).minimize(loss)

    assert len(compare(build, rand(7, 3, 4), runs=2)) == 1


def test_a_scan_too_long_to_unroll_has_its_body_compiled(monkeypatch):
    monkeypatch.setattr(loops, "_MOST_ROUNDS", 4)

    def build(xs):
        states = tf.scan(lambda h, x: tf.tanh(h * 0.5 + x), xs)
        return states, tf.gradients(states * states, xs)

    assert len(compare(build, rand(9, 3))) > 2 * 8


def test_a_fed_bound_is_specialised_on():
    def build(xs, count):
        rows = tf.TensorArray(tf.float32, size=count)
        _, rows = tf.while_loop(
            lambda i, _: i < count, lambda i, rows: (i + 1, rows.write(i, xs[i] * 2)), [0, rows]
        )
        return rows.stack()

    assert len(compare(build, rand(6, 3), np.int32(4))) == 1


def test_a_loop_that_cannot_be_unrolled_keeps_its_arrays_in_numpy():
    def build(x):
        rows = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        _, _, rows = tf.while_loop(
            lambda i, y, _: tf.reduce_sum(y) < 100,
            lambda i, y, rows: (i + 1, y * 2 + 1, rows.write(i, y - 1)),
            [0, tf.abs(x), rows],
        )
        return rows.stack() * 3

    assert len(compare(build, rand(3))) > 4


def test_a_long_loop_makes_few_calls():
    def build(x, xs):
        total = tf.Variable(0.0)

        def body(i, a, b):
            with tf.control_dependencies([total.assign_add(tf.reduce_mean(a))]):
                return i + 1, b[::-1] * 0.5 + xs[i % 7], a  # they swap, so neither is in place

        return tf.while_loop(lambda i, *_: i < 500, body, [0, x, x * 2])

    assert len(compare(build, rand(11), rand(7, 11), runs=2)) < 8


def test_random_numbers_differ_in_each_round():
    def build(x):
        body = lambda i, y: (i + 1, y + tf.random_uniform([3]))  # noqa: E731
        return tf.while_loop(lambda i, _: i < 40, body, [0, x])

    assert compare(build, rand(3), runs=2)


def test_a_round_that_fails_keeps_the_rounds_before_it():
    xs, rounds = tf.placeholder(tf.float32, [50]), tf.Variable(0)

    def body(i, total):
        value = xs[i]
        with tf.control_dependencies([value]), tf.control_dependencies([rounds.assign_add(1)]):
            return i + 1, total + value

    loop = tf.while_loop(lambda i, _: i < 99, body, [0, 0.0])
    with open_session(jit=True) as session:
        session.run(rounds.initializer)
        with pytest.raises(tf.errors.InvalidArgumentError, match="slice index 50"):
            session.run(loop, {xs: rand(50)})
        assert session.run(rounds) == 50


def test_an_endless_native_loop_can_be_cancelled():
    x = tf.placeholder(tf.float32, [])
    endless = tf.while_loop(lambda y: y > 0, lambda y: y * 1.0 + 0.0, [x])
    with open_session(jit=True) as session, native_calls() as calls:
        errors = []

        def run():
            with pytest.raises(tf.errors.CancelledError) as caught:
                session.run(endless, {x: 1.0})
            errors.append(caught.value)

        thread = threading.Thread(target=run)
        thread.start()
        while thread.is_alive() and len(calls) < 5:
            thread.join(0.01)
        session.close()
        thread.join(60)
    assert errors


@pytest.mark.parametrize(
    "pick",
    [
        lambda x, i: x[i],
        lambda x, i: x[1, None, ::-1, i],
        lambda x, i: x[..., i, 1:],
        lambda x, i: x[..., i, 0],
    ],
)
def test_an_index_may_be_computed(pick):
    def build(x, ids):
        return pick(x, tf.reduce_sum(ids) - 2) * 2

    assert len(compare(build, rand(3, 4, 5), ints(1, 20))) == 1

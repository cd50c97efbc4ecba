import threading

import numpy as np
import pytest

import tfmini as tf
from tests.support.differential import rand
from tests.support.graphs import PS, WORKER, of_type, stages
from tests.support.runtime import open_session


def on_ps(value):
    with tf.device(PS):
        return tf.Variable(value)


def scaled(v, start=1.0, rounds=3):
    return tf.while_loop(lambda i, x: i < rounds, lambda i, x: (i + 1, x * v), [0, start])[1]


def run(fetches, feeds=None, **options):
    with open_session(on_cluster=True, **options) as session:
        session.run(tf.global_variables_initializer())
        return session.run(fetches, feeds)


@pytest.mark.parametrize("jit", [False, True])
def test_a_recurrence_and_its_gradient_take_no_round_on_the_ps(jit):
    tf.set_random_seed(0)
    with tf.device(tf.train.replica_device_setter(ps_tasks=1, worker_device=WORKER)):
        x = tf.placeholder(tf.float32, [None, None, 3])
        outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(4), x, dtype=tf.float32)
        gradients = tf.gradients(tf.reduce_sum(outputs), tf.trainable_variables())
    assert not of_type(stages(gradients, [x])[PS], "_While")
    feeds = {x: rand(2, 9, 3)}
    for got, plain in zip(run(gradients, feeds, jit=jit), run(gradients, feeds, optimize=False)):
        np.testing.assert_allclose(got, plain, rtol=1e-4, atol=1e-5)


def test_a_read_leaves_nested_loops_together():
    v = on_ps(2.0)
    _, result = tf.while_loop(lambda i, x: i < 2, lambda i, x: (i + 1, scaled(v, x)), [0, 1.0])
    assert not of_type(stages(result)[PS], "_While")
    assert run(result) == 2**6


def test_each_loop_sees_the_writes_that_come_before_it_and_no_others():
    v = on_ps(2.0)
    first = scaled(v)
    second = scaled(v, start=tf.identity(v.assign(first)) * 0 + 1)
    with tf.control_dependencies([second]):
        last = v.assign(0.0)
    assert run([first, second, last]) == [8, 8**3, 0]


def test_a_loop_that_is_not_taken_reads_nothing():
    v, taken = on_ps(2.0), tf.placeholder(tf.bool, [])
    result = tf.cond(taken, lambda: scaled(v), lambda: -1.0)
    with open_session(on_cluster=True) as session:
        assert session.run(result, {taken: False}) == -1  # though v is uninitialized
        session.run(v.initializer)
        assert session.run(result, {taken: True}) == 8


def test_a_loop_sees_its_own_writes():
    v = on_ps(1.0)

    def body(i, total):
        with tf.control_dependencies([v.assign_add(total)]):
            return i + 1, total + v.read_value()

    assert run(tf.while_loop(lambda i, _: i < 3, body, [0, 0.0])[1]) == 8


def test_a_loop_that_polls_a_variable_reads_it_in_every_round():
    flag = on_ps(0.0)
    seen = tf.while_loop(lambda x: x < 1, lambda x: x + flag * 2, [0.0])
    assert of_type(stages(seen)[PS], "_While")


def test_a_loop_that_waits_sees_what_another_step_wrote_meanwhile():
    v, turns, done = on_ps(1.0), tf.FIFOQueue(1, tf.float32, []), tf.FIFOQueue(1, tf.float32, [])

    def body(i, total):
        with tf.control_dependencies([turns.dequeue() + total]):
            value = total + v
        with tf.control_dependencies([done.enqueue(value)]):
            return i + 1, tf.identity(value)

    loop = tf.while_loop(lambda i, _: i < 2, body, [0, 0.0], parallel_iterations=1)
    go, wait, change = turns.enqueue(0.0), done.dequeue(), v.assign(10.0)
    with open_session(on_cluster=True) as session:
        session.run(v.initializer)
        looping = threading.Thread(target=session.run, args=[loop])
        looping.start()
        totals = [session.run(each) for each in (go, wait, change, go, wait)][1::3]
        looping.join()
    assert totals == [1, 11]

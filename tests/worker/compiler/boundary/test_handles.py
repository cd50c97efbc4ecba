"""TensorArrays and stacks pass between regions, and between compiled code and NumPy's kernels."""

import itertools

import numpy as np
import pytest

import tfmini as tf
from tests.support.compiled import compare_runs, native_calls
from tests.support.differential import assert_same, rand
from tests.support.runtime import open_session
from tfmini_worker.compiler.variants import Variants

SHAPES = [(2, 5), (3, 7), (4, 1), (1, 3), (17, 70), (2, 2)]


def through_python(x):
    return tf.reshape(tf.py_func(np.sin, [x], x.dtype), tf.shape(x))


def rewarded_recurrence():
    """Python stands between the loop and its gradient."""
    tf.set_random_seed(0)
    x = tf.placeholder(tf.float32, [None, None, 3])
    outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(5), x, dtype=tf.float32)
    loss = tf.reduce_mean(outputs * tf.stop_gradient(through_python(outputs)))
    fetches = [outputs, tf.gradients(loss, x), tf.train.AdagradOptimizer(0.1).minimize(loss)]
    return fetches, [{x: rand(*shape, 3)} for shape in SHAPES]


def test_a_loop_and_its_gradient_may_lie_in_different_regions():
    fetches, feeds = rewarded_recurrence()
    compare_runs(fetches, feeds, native=False)
    with open_session(jit=True) as session, native_calls() as calls:
        session.run(tf.global_variables_initializer())
        for feed in feeds:
            calls.clear()
            session.run(fetches, feed)
            assert len(calls) <= 3 and sum("_loop" in name for x in calls for name in x.nodes) == 3


@pytest.mark.parametrize("period", [2, 3, 5])
def test_each_region_and_loop_may_or_may_not_be_compiled(period, monkeypatch):
    turns, run = itertools.count(), Variants.run
    monkeypatch.setattr(Variants, "run", lambda *args: run(*args) if next(turns) % period else None)
    compare_runs(*rewarded_recurrence(), native=False)


@pytest.mark.parametrize("grows", [False, True])
def test_an_array_and_its_gradients_outlast_several_regions(grows):
    x = tf.placeholder(tf.float32, [None, 2])
    array = tf.TensorArray(tf.float32, 0 if grows else 4, grows, clear_after_read=False)
    array = array.write(0, tf.tanh(x))
    for index in range(3):
        last = array.read(index)
        array = array.write(index + 1, last * array.read(0) * tf.digamma(last * last + 2))
    y = tf.reduce_sum(array.stack() ** 2) + tf.to_float(array.size())
    compare_runs([y, tf.gradients(y, x)], [{x: rand(n, 2)} for n in (3, 1, 9, 0)], native=False)


def test_a_place_that_one_region_cleared_cannot_be_read_in_the_next():
    x = tf.placeholder(tf.float32, [2])
    array = tf.TensorArray(tf.float32, 1).write(0, x)
    again = array.read(tf.to_int32(tf.digamma(array.read(0) + 1)[0] * 0))
    with open_session(jit=True) as session, pytest.raises(tf.errors.OpError, match="read twice"):
        session.run(again, {x: [1, 2]})


def test_a_variable_in_an_array_keeps_the_value_that_was_read():
    v = tf.Variable(rand(3))
    array = tf.TensorArray(tf.float32, 1).write(0, v.read_value())
    with tf.control_dependencies([array.flow]):
        changed = v.assign_add(tf.ones(3))
    read = array.read(tf.to_int32(through_python(changed)[0] * 0))
    compare_runs(read, [{}, {}], native=False)


def test_a_long_scan_and_its_gradient_are_taken_over_in_their_first_run():
    x = tf.placeholder(tf.float32, [None, 2])
    y = tf.scan(lambda a, b: a * 0.5 + b, x, tf.zeros(2))
    with open_session(jit=None) as session, native_calls() as calls:
        states, (gradient,) = session.run([y, tf.gradients(y[-1], x)], {x: np.ones((100_000, 2))})
    assert sum(any("_loop" in name for name in call.nodes) for call in calls) == 2
    halves = np.float32(0.5) ** np.arange(100_000, dtype=np.float32)[:, None].repeat(2, 1)
    assert_same(states, 2 - halves)
    assert_same(gradient, halves[::-1])

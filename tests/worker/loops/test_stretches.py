import numpy as np
import pytest

import tfmini as tf
from tests.support.differential import rand
from tests.support.runtime import open_session
from tfmini_worker.compiler import heat
from tfmini_worker.loops.stretches import Stretch

LENGTHS = [37, 16, 3, 0, 20, 1, 33]


@pytest.fixture(autouse=True)
def stretched(monkeypatch):
    """Makes every loop hot and unrolls none, and lists the lengths of the stretches that ran."""
    lengths, run = [], Stretch.run

    def counted(self, *args):
        variables = run(self, *args)
        if variables is not None:
            lengths.append(self.length)
        return variables

    monkeypatch.setattr(Stretch, "run", counted)
    monkeypatch.setattr(heat, "_ROUNDS_BEFORE_STRETCHES", 0)
    monkeypatch.setattr(heat.Heat, "note_run", lambda *_: False)
    return lengths


def assert_agree(fetches, feeds, caplog):
    outcomes = []
    for jit in (False, None):
        with open_session(jit=jit) as session:
            session.run(tf.global_variables_initializer())
            outcomes.append([session.run(fetches, feed) for feed in feeds])
    for expected, got in zip(*map(tf.nest.flatten, outcomes), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5, strict=True)
    assert "could not compile" not in caplog.text


def with_dropout(cell):
    return tf.nn.rnn_cell.DropoutWrapper(cell, output_keep_prob=0.7, seed=1)


@pytest.mark.parametrize("wrap", [lambda cell: cell, with_dropout])
@pytest.mark.parametrize("kind", ["BasicLSTMCell", "GRUCell"])
def test_a_recurrence_and_its_gradients_run_in_stretches(kind, wrap, stretched, caplog):
    tf.set_random_seed(0)
    x, ends = tf.placeholder(tf.float32, [None, None, 3]), tf.placeholder(tf.int32, [None])
    cell = wrap(getattr(tf.nn.rnn_cell, kind)(5))
    outputs, state = tf.nn.dynamic_rnn(cell, x, ends, dtype=tf.float32)
    loss = tf.reduce_sum(tf.square(outputs)) + tf.reduce_sum(state)
    gradients = tf.gradients(loss, [x, *tf.trainable_variables()])
    cases = [(2, 37), (2, 3), (3, 16), (2, 21)]
    feeds = [{x: rand(rows, n, 3), ends: [n] + [n // 2] * (rows - 1)} for rows, n in cases]
    assert_agree([outputs, state, gradients], feeds, caplog)
    assert sum(stretched) == 2 * (36 + 0 + 16 + 20)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_runs_in_stretches_either_way(reverse, stretched, caplog):
    x = tf.placeholder(tf.float32, [None, 2])
    y = tf.scan(lambda a, b: tf.tanh(a + b), x, tf.ones([2]), reverse=reverse)
    assert_agree([y, tf.gradients(y, x)], [{x: rand(n, 2)} for n in LENGTHS], caplog)
    assert sum(stretched) == 2 * sum(n // 4 * 4 for n in LENGTHS)


def filling(element, count, size=0, condition=lambda total: True):
    """A loop that writes `element(i, array)` at each `i`, and adds them up."""

    def body(i, total, array):
        value = element(i, array)
        return i + 1, total + value, array.write(i, value)

    empty = tf.TensorArray(tf.float32, size, not size, False, element_shape=[])
    _, total, array = tf.while_loop(
        lambda i, total, _: (i < count) & condition(total), body, [0, 0.0, empty]
    )
    return [total, array.stack()]


def from_the_last(i, array):
    return array.read(tf.maximum(i - 1, 0)) + 1


def with_an_update(i, _):
    return tf.identity(tf.Variable(lambda: 0.0).assign_add(tf.to_float(i)))


def with_a_branch(i, _):
    return tf.cond(i % 3 > 0, lambda: tf.to_float(i), lambda: 0.5)


@pytest.mark.parametrize("element", [from_the_last, with_an_update, with_a_branch])
def test_rounds_that_depend_on_their_order_run_one_by_one(element, stretched, caplog):
    assert_agree(filling(element, 40, size=40), [{}], caplog)
    assert not stretched


def test_a_loop_that_ends_on_its_own_work_runs_one_by_one(stretched, caplog):
    fetches = filling(lambda i, _: tf.to_float(i), 99, condition=lambda total: total < 500)
    assert_agree(fetches, [{}], caplog)
    assert not stretched


def test_an_array_grows_in_stretches(stretched, caplog):
    count = tf.placeholder(tf.int32, [])
    assert_agree(filling(lambda i, _: tf.to_float(i), count), [{count: n} for n in LENGTHS], caplog)
    assert sum(stretched) == sum(n // 4 * 4 for n in LENGTHS)


def read_twice():
    array = tf.TensorArray(tf.float32, 40).unstack(tf.zeros([40]))
    return filling(lambda i, _: array.read(tf.minimum(i, 20)), 40)


@pytest.mark.parametrize(
    "build",
    [
        lambda: filling(lambda i, _: tf.to_float(i), 40, size=20),
        lambda: filling(lambda i, _: tf.gather(tf.range(20.0), i), 40),
        read_twice,
    ],
)
def test_an_error_is_that_of_the_round_that_fails(build, stretched):
    fetches, messages = build(), []
    for jit in (False, None):
        with open_session(jit=jit) as session, pytest.raises(tf.errors.OpError) as raised:
            session.run(fetches)
        messages.append((raised.type, raised.value.message))
    assert messages[0] == messages[1]
    assert stretched


def test_an_endless_loop_in_stretches_can_be_cancelled(stretched):
    fetches = filling(lambda i, _: tf.to_float(i), 2**31 - 1)
    with open_session(jit=None) as session, pytest.raises(tf.errors.DeadlineExceededError):
        session.run(fetches, options=tf.RunOptions(timeout_in_ms=2000))
    assert stretched


def test_a_trace_charges_a_stretch_to_the_nodes_of_the_body(stretched):
    y = tf.scan(lambda a, b: tf.tanh(a + b, "squash"), tf.random_uniform([32, 2]), tf.ones([2]))
    metadata = tf.RunMetadata()
    with open_session(jit=None) as session:
        options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
        session.run(y, options=options, run_metadata=metadata)
    traced = {n.node_name for task in metadata.step_stats.dev_stats for n in task.node_stats}
    assert stretched == [16, 16]
    assert "scan/while/squash" in traced & set(metadata.compiled_nodes)
    assert not any("#" in name for name in [*traced, *metadata.compiled_nodes])

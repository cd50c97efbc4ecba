import numpy as np
import pytest

import tfmini as tf
from tests.support.differential import check_error, check_op, rand

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")

LENGTHS = np.array([2, 0, 3], np.int32)

CELLS = {
    "basic": lambda c: c.BasicRNNCell(3, activation="relu"),
    "gru": lambda c: c.ResidualWrapper(c.GRUCell(2)),
    "lstm": lambda c: c.DeviceWrapper(c.BasicLSTMCell(3), "/cpu:0"),
    "projected": lambda c: c.LSTMCell(4, True, cell_clip=0.3, num_proj=3, proj_clip=0.1),
    "flat": lambda c: c.MultiRNNCell(
        [c.LSTMCell(2, state_is_tuple=False, num_unit_shards=2), c.GRUCell(3)], False
    ),
    "dropout": lambda c: c.DropoutWrapper(c.LSTMCell(3), 0.8, 0.7, 0.6, seed=1),
    "variational": lambda c: c.DropoutWrapper(c.LSTMCell(3), 0.8, 0.7, 0.6, True, 2, "float32", 1),
}


@pytest.mark.parametrize("name", CELLS)
def test_cells(name):
    def build(tf, x):
        return tf.nn.static_rnn(CELLS[name](tf.nn.rnn_cell), [x, x * 2], dtype=tf.float32)

    check_op(build, rand(3, 2), unknown_shapes=False)


def unknown_batch_and_time(tf, x):
    return tf.placeholder_with_default(x, [None, None, 2])


def test_dynamic_rnn_of_a_stack_with_lengths():
    def build(tf, x, lengths):
        c = tf.nn.rnn_cell
        cell = c.MultiRNNCell([c.BasicLSTMCell(3), c.BasicRNNCell(2)])
        return tf.nn.dynamic_rnn(cell, unknown_batch_and_time(tf, x), lengths, dtype=tf.float32)

    check_op(build, rand(3, 4, 2), LENGTHS, unknown_shapes=False)


def test_bidirectional_dynamic_rnn_time_major():
    def build(tf, x, lengths, state):
        cells = [tf.nn.rnn_cell.BasicRNNCell(2) for _ in range(2)]
        return tf.nn.bidirectional_dynamic_rnn(*cells, x, lengths, state, -state, time_major=True)

    check_op(build, rand(4, 3, 2), LENGTHS, rand(3, 2), unknown_shapes=False)


@pytest.mark.parametrize("lengths", [None, LENGTHS])
def test_static_bidirectional_rnn(lengths):
    def build(tf, x):
        cells = [tf.nn.rnn_cell.BasicRNNCell(size) for size in (2, 3)]
        return tf.nn.static_bidirectional_rnn(
            *cells, tf.unstack(x), dtype=tf.float32, sequence_length=lengths
        )

    check_op(build, rand(3, 3, 2), unknown_shapes=False)


def test_a_cell_of_ones_own_and_reuse():
    def build(tf, x):
        class Decaying(tf.nn.rnn_cell.RNNCell):
            state_size = output_size = 2

            def call(self, inputs, state):
                state = state * tf.get_variable("decay", [2]) + inputs
                return state, state

        first, _ = tf.nn.dynamic_rnn(Decaying(), x, dtype=tf.float32, scope="shared")
        with tf.variable_scope("shared", reuse=True) as scope:
            return tf.nn.dynamic_rnn(Decaying(), first, dtype=tf.float32, scope=scope)

    check_op(build, rand(2, 3, 2), unknown_shapes=False)


def test_an_lstm_saves_no_weights_for_its_gradient():
    x = tf.placeholder(tf.float32, [5, 7, 2])
    outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(3), x, dtype=tf.float32)
    tf.gradients(outputs, tf.trainable_variables())
    saved = [op.inputs[1] for op in x.graph.get_operations() if op.type == "StackPushV2"]
    assert {tuple(each.shape.as_list()) for each in saved} == {(), (5, 3), (5, 5)}


@pytest.mark.parametrize(
    ("build", "match"),
    [
        (lambda tf, c, x: tf.nn.dynamic_rnn(c.GRUCell(2), x), "initial_state"),
        (lambda tf, c, x: tf.nn.dynamic_rnn(c.GRUCell(2), x[0], dtype=x.dtype), "known depth"),
        (lambda tf, c, x: tf.nn.dynamic_rnn("gru", x), "RNNCell"),
        (lambda tf, c, x: tf.nn.dynamic_rnn(c.GRUCell(2), x, [[1]], dtype=x.dtype), "length"),
        (lambda tf, c, x: tf.nn.static_rnn(c.GRUCell(2), x, dtype=x.dtype), "unstack"),
        (lambda tf, c, x: c.DropoutWrapper(c.GRUCell(2), 1.5), "between 0 and 1"),
        (lambda tf, c, x: c.MultiRNNCell([]), "at least one"),
    ],
)
def test_errors(build, match):
    check_error(lambda tf, x: build(tf, tf.nn.rnn_cell, x), rand(2, 3, 2), match=match)

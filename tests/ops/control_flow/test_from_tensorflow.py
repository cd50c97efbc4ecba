"""Loops that TensorFlow's own client builds, with its gradients, run on our back end."""

import pytest

from tests.support.differential import assert_same, rand
from tests.support.oracle import tensorflow
from tests.support.runtime import TASKS
from tfmini.sessions import assembly
from tfmini_core.graph.ir import Ref
from tfmini_core.proto.graph_pb2 import GraphDef
from tfmini_core.services.interfaces import Call, SessionOptions, Signature
from tfmini_core.wire.graph_codec import decode_nodes


def nested(tf, x):
    def step(a, row):
        return tf.cond(row[0] > 0, lambda: tf.map_fn(tf.sin, a * row), lambda: a * x[2, 0])

    return tf.scan(step, x[0], x[1, 0]) + tf.foldr(lambda a, b: a * b, x)


def recurrent(tf, x):
    cell = tf.nn.rnn_cell.LSTMCell(3)
    return tf.nn.dynamic_rnn(cell, x, [4, 1, 2], dtype=tf.float32)[0]


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("build", [nested, recurrent])
def test_values_and_gradients(build):
    tf, value = tensorflow(), rand(3, 4, 2)
    with tf.Graph().as_default() as graph, tf.Session() as session:
        graph.seed = 1
        x = tf.placeholder(tf.float32, [None, None, 2])
        y = build(tf, x)
        fetches = [y, *tf.gradients(y * y, [x, *tf.trainable_variables()])]
        initializer = tf.global_variables_initializer()
        session.run(initializer)
        want = session.run(fetches, {x: value})
    nodes = decode_nodes(GraphDef.FromString(graph.as_graph_def().SerializeToString()))
    master = assembly.in_process_master(TASKS)
    handle = master.create_session(nodes, SessionOptions(), Call())
    try:
        master.run_step(handle, Signature([], [], [initializer.name]), [], Call())
        step = Signature([Ref.parse(x.name)], [Ref.parse(each.name) for each in fetches], [])
        got = master.run_step(handle, step, [value], Call())
    finally:
        master.close_session(handle)
    for pair in zip(got, want, strict=True):
        assert_same(*pair)

import pytest

import tfmini as tf


def test_a_loop_waits_for_the_control_inputs_of_what_it_captures():
    """The client builds no such Enter, but an imported graph may hold one."""
    with tf.Graph().as_default() as built:
        count, stride = tf.Variable(0, name="count"), tf.placeholder(tf.int32, [], name="stride")
        bump = count.assign_add(1)
        result = tf.while_loop(lambda i: i < 5, lambda i: i + stride, [0])
    graph_def = built.as_graph_def()
    (enter,) = (node for node in graph_def.node if node.op == "Enter" and "stride" in node.input)
    enter.input.append(f"^{bump.op.name}")
    tf.import_graph_def(graph_def, name="")
    with tf.Session() as session:
        session.run(count.initializer.name)
        assert session.run(result.name, {"stride:0": 2}) == 6
        assert session.run("count:0") == 1


def test_a_feed_that_bypasses_its_enter_is_refused():
    with tf.Graph().as_default() as built:
        stride = tf.placeholder(tf.int32, [], name="stride")
        result = tf.while_loop(lambda i: i < 5, lambda i: tf.add(i, stride, name="sum"), [0])
    graph_def = built.as_graph_def()
    (add,) = (node for node in graph_def.node if node.name == "while/sum")
    add.input[1] = "stride"
    tf.import_graph_def(graph_def, name="")
    refusal = pytest.raises(tf.errors.InvalidArgumentError, match="without an Enter")
    with tf.Session() as session, refusal:
        session.run(result.name, {"stride:0": 2})

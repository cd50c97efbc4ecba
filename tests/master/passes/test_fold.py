import numpy as np
import pytest

import tfmini as tf
from tests.support.graphs import of_type, op_types, stages
from tests.support.runtime import open_session


def test_a_constant_expression_becomes_one_constant():
    x = tf.placeholder(tf.float32)
    folded = stages(x + tf.sqrt(tf.constant(3.0) * 3), [x])["fold"]
    assert op_types(folded) == ["AddV2", "Const", "_Arg"]
    assert of_type(folded, "Const")[0].attrs["value"] == 3


def test_each_output_of_a_node_is_folded():
    first, second = tf.unstack(tf.constant([1.0, 2.0]))
    assert op_types(stages(first - second)["fold"]) == ["Const"]
    assert tf.Session().run([second, first.op]) == [2, None]


def test_a_large_result_is_left_to_the_worker():
    assert of_type(stages(tf.fill([1000, 1000], 1.0))["fold"], "Fill")


def test_an_error_waits_until_its_node_runs():
    taken = tf.placeholder(tf.bool, [])
    result = tf.cond(taken, lambda: tf.constant(1) // tf.constant(0), lambda: tf.constant(7))
    with tf.Session() as session:
        assert session.run(result, {taken: False}) == 7
        with pytest.raises(tf.errors.InvalidArgumentError, match="zero"):
            session.run(result, {taken: True})


def test_a_folded_node_keeps_its_control_inputs():
    counter = tf.Variable(0)
    with tf.control_dependencies([counter.assign_add(1)]):
        two = tf.constant(2)
    with tf.Session() as session:
        session.run(counter.initializer)
        assert session.run(two * 3) == 6
        assert session.run(counter) == 1


@pytest.mark.parametrize("jit", [False, True])
def test_s18_times_zero_keeps_nan(jit):
    x = tf.placeholder(tf.float32)
    with open_session(jit=jit) as session:
        np.testing.assert_array_equal(
            session.run(x * 0, {x: [2, np.inf, np.nan]}), [0, np.nan, np.nan]
        )

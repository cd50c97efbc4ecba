import pytest

import tfmini as tf
from tests.support.graphs import op_types, stages


def test_keeps_only_what_the_fetches_need():
    x = tf.placeholder(tf.float32)
    wanted, _ = tf.square(x), tf.exp(tf.placeholder(tf.float32))
    assert op_types(stages(wanted, [x])["prune"]) == ["Square", "_Arg"]


def test_a_feed_cuts_off_what_is_behind_it():
    middle = tf.square(tf.placeholder(tf.float32))
    assert op_types(stages(-middle, [middle])["prune"]) == ["Neg", "_Arg"]


def test_a_node_with_one_output_fed_still_gives_the_other():
    first, second = tf.unstack(tf.constant([1.0, 2.0]) * 2)
    assert tf.Session().run(first + second, {first: 10}) == 14


def test_an_unfed_placeholder_is_named_with_its_line_and_the_fix():
    x = tf.placeholder(tf.float32, [None, 3], name="x")
    with pytest.raises(tf.errors.InvalidArgumentError) as raised:
        tf.Session().run(x * 2)
    assert f"Placeholder 'x' ({x.op.origin})" in raised.value.message
    assert x.op.origin.startswith("test_prune.py:")
    assert "float32 value of shape [?, 3]" in raised.value.message
    assert "add 'x:0' to feed_dict" in raised.value.message
    assert raised.value.op is x.op


def test_two_outputs_of_one_node_are_fed_apart():
    first, second = tf.unstack(tf.placeholder(tf.float32, [2]))
    assert tf.Session().run(first - second, {first: 10, second: 3}) == 7

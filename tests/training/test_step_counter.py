import pytest

import tfmini as tf


def test_a_graph_has_one_global_step():
    assert tf.train.get_global_step() is None
    step = tf.train.get_or_create_global_step()
    assert tf.train.get_or_create_global_step() is step
    assert (step.name, step.dtype.base_dtype, step.trainable) == ("global_step:0", tf.int64, False)
    with pytest.raises(ValueError, match="has a global step"):
        tf.train.create_global_step()
    with tf.Session() as session:
        step.load(7)
        assert tf.train.global_step(session, step) == 7


def test_a_variable_of_that_name_counts_if_it_is_an_integer():
    step = tf.Variable(0, name="global_step")
    assert tf.train.get_global_step() is step
    with tf.Graph().as_default():
        tf.Variable(0.0, name="global_step")
        with pytest.raises(TypeError, match="integer"):
            tf.train.get_global_step()

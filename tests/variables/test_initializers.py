import numpy as np
import pytest

import tfmini as tf
from tests.support.differential import check_error, check_op


@pytest.mark.parametrize("shape", [[5], [3, 4], [2, 2, 3, 2]])
def test_seeded_values_are_tensorflows(shape):
    def build(tf):
        init = tf.initializers
        chosen = [
            None,
            tf.zeros_initializer,
            init.ones(),
            init.constant([1, 2, 3]),
            init.random_uniform(-1, 2),
            init.random_normal(1, 2, seed=3),
            init.truncated_normal(stddev=0.1),
            init.uniform_unit_scaling(1.2),
            init.variance_scaling(2, "fan_out", "untruncated_normal"),
            init.glorot_normal(),
            init.he_normal(),
            init.he_uniform(),
            init.lecun_normal(),
            init.lecun_uniform(),
            lambda shape, dtype, partition_info: tf.fill(shape, 2.0),
            *[init.orthogonal(2)] * (len(shape) > 1),
            *[init.identity(3)] * (len(shape) == 2),
        ]
        variables = [tf.get_variable(f"v{i}", shape, initializer=x) for i, x in enumerate(chosen)]
        return variables, tf.get_variable("integers", shape, tf.int32)

    check_op(build, order=0)


def test_the_parts_of_a_constant_make_up_the_whole():
    value = np.arange(12.0).reshape(4, 3)
    with tf.variable_scope("s", partitioner=tf.fixed_size_partitioner(3)):
        given = tf.get_variable("given", [4, 3], initializer=tf.constant_initializer(value))
        eye = tf.get_variable("eye", [4, 3], initializer=tf.initializers.identity())
    with tf.Session():
        tf.global_variables_initializer().run()
        np.testing.assert_array_equal(given.as_tensor().eval(), value)
        np.testing.assert_array_equal(eye.as_tensor().eval(), np.eye(4, 3))


def test_a_config_makes_the_same_initializer():
    config = tf.truncated_normal_initializer(1.0, 2.0, 3).get_config()
    assert config == {"mean": 1.0, "stddev": 2.0, "seed": 3, "dtype": "float32"}
    assert tf.truncated_normal_initializer.from_config(config).get_config() == config


@pytest.mark.parametrize(
    "build",
    [
        lambda tf: tf.constant_initializer(tf.constant(1.0)),
        lambda tf: tf.constant_initializer([1, 2, 3])([2]),
        lambda tf: tf.variance_scaling_initializer(mode="fan"),
        lambda tf: tf.random_normal_initializer(dtype=tf.int32),
        lambda tf: tf.orthogonal_initializer()([3]),
    ],
)
def test_bad_arguments(build):
    check_error(build)

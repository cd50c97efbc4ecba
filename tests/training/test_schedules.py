import pytest

from tests.support.differential import check_error, check_op


def test_schedules_follow_tensorflow():
    def build(tf):
        train, step = tf.train, tf.train.create_global_step()
        count = tf.Variable(0, trainable=False)
        return [
            train.exponential_decay(0.1, step, 4, 0.5),
            train.exponential_decay(0.1, step, 4, 0.5, staircase=True),
            train.natural_exp_decay(0.1, step, 4, 0.5, staircase=True),
            train.inverse_time_decay(tf.constant(0.1, tf.float64), step, 4, 0.5),
            train.polynomial_decay(0.1, step, 7, 0.01, 2.0),
            train.polynomial_decay(0.1, step, 7, cycle=True),
            train.cosine_decay(0.1, step, 10, 0.2),
            train.cosine_decay_restarts(0.1, step, 5, 2.0, 0.5, 0.1),
            train.cosine_decay_restarts(0.1, step, 5, 1.0),
            train.linear_cosine_decay(0.1, step, 10, 1.5, 0.1),
            train.noisy_linear_cosine_decay(0.1, step, 10),
            train.piecewise_constant(step, [3, 9], [1.0, 0.5, 0.1]),
            train.piecewise_constant_decay(count, [2], [7, 8]),
            tf.group(step.assign_add(3), count.assign_add(1)),
        ]

    check_op(build, order=0, runs=5)


@pytest.mark.parametrize(
    "build",
    [
        lambda tf: tf.train.exponential_decay(0.1, None, 4, 0.5),
        lambda tf: tf.train.piecewise_constant(1, [2], [0.1]),
        lambda tf: tf.train.piecewise_constant(1, [2.5], [0.1, 0.2]),
    ],
)
def test_bad_arguments(build):
    check_error(build)

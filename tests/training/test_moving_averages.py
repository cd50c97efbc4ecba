import pytest

from tests.support.differential import check_op, rand


@pytest.mark.parametrize("options", [{}, {"num_updates": 3}, {"zero_debias": True}])
def test_averages_follow_tensorflow(options):
    def build(tf, x):
        w = tf.Variable([1.0, 2.0], name="w")
        averages = tf.train.ExponentialMovingAverage(0.9, **options)
        assert averages.average_name(w) == "w/ExponentialMovingAverage"
        with tf.control_dependencies([w.assign_add(x)]):
            update = averages.apply([w, x])
        assert averages.variables_to_restore()[averages.average(w).op.name] is w
        assert tf.moving_average_variables() == [w]
        return update, tf.global_variables()

    check_op(build, rand(2), order=0, runs=4, unknown_shapes="zero_debias" not in options)

import pytest

from tests.support.differential import check_op, rand


def test_statistics():
    def build(tf, x, scale):
        mean, variance = tf.nn.moments(x, [0, 1, 2])
        return (
            tf.nn.batch_normalization(x, mean, variance, None, scale, 1e-3),
            tf.nn.moments(x, [1], keep_dims=True),
            tf.nn.weighted_moments(x, [0, 3], scale),
            tf.nn.zero_fraction(tf.nn.relu(x)),
            tf.nn.lrn(x, 2, 1.5, 0.3, 0.75),
        )

    check_op(build, rand(2, 3, 2, 6), rand(6, low=0.5))


@pytest.mark.parametrize(("is_training", "factor"), [(True, 1.0), (True, 0.3), (False, 1.0)])
def test_fused_batch_norm(is_training, factor):
    def build(tf, x, scale, offset):
        estimates = [0.5, -1, 0], [1, 2, 0.5]
        y, *statistics = tf.nn.fused_batch_norm(
            x, scale, offset, *estimates, is_training=is_training, exponential_avg_factor=factor
        )
        return y, [tf.stop_gradient(each) for each in statistics]

    check_op(build, rand(2, 3, 2, 3), rand(3), rand(3), order=2, tolerance=1e-4)

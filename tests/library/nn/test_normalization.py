import pytest

from tests.support.differential import check_op, rand, raw_op


def test_statistics():
    def build(tf, x, scale):
        mean, variance = tf.nn.moments(x, [0, 1, 2])
        return (
            tf.nn.batch_normalization(x, mean, variance, None, scale, 1e-3),
            tf.nn.batch_norm_with_global_normalization(x, mean, variance, mean, scale, 0.1, True),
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


def test_each_version_and_layout_of_the_fused_op():
    def build(tf, x, scale):
        rest = {"scale": scale, "offset": -scale, "mean": [0.5, -1, 0], "variance": [1, 2, 0.5]}
        cases = [("", x, "NCHW", True), ("V2", x, "NHWC", True), ("V2", x, "NCHW", False)]
        cases += [("V3", x[..., None], "NCDHW", True), ("V3", x[None], "NDHWC", False)]
        results = [
            raw_op(tf, f"FusedBatchNorm{v}", {"x": x} | rest, data_format=f, is_training=training)
            for v, x, f, training in cases
        ]
        return [(y, tf.stop_gradient(variance)) for y, _, variance, *_ in results]

    check_op(build, rand(2, 3, 2, 3), rand(3), tolerance=1e-4, unknown_shapes=False)

import numpy as np
import pytest

from tests.support.differential import check_op, rand


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(), (3, 7), (101, 173)])
def test_draws_follow_tensorflows_stream_from_run_to_run(dtype, shape):
    def build(tf):
        return (
            tf.random_uniform(shape, dtype=dtype, seed=3),
            tf.random_normal(shape, dtype=dtype, seed=4),
        )

    check_op(build, order=0, runs=2, compiled=["RandomUniform", "RandomStandardNormal"])


def test_dropout_and_its_gradient_share_one_mask():
    check_op(
        lambda tf, x: tf.nn.dropout(x, rate=0.3, seed=5),
        rand(13, 37),
        runs=2,
        compiled=["RandomUniform"],
    )


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integers_from_a_range_wider_than_half_their_type(dtype):
    def build(tf):
        return tf.random_uniform([5, 7], -2_000_000_000, 2_000_000_003, dtype, seed=3)

    check_op(build, order=0, runs=2, compiled=["RandomUniformInt"])


@pytest.mark.parametrize(("dtype", "output_dtype"), [("float32", "int64"), ("float64", "int32")])
def test_classes_drawn_from_logits(dtype, output_dtype):
    def build(tf, logits, count):
        return tf.multinomial(logits, count, seed=3, output_dtype=output_dtype)

    logits = rand(3, 21, dtype=dtype)
    logits[0, ::2], logits[1, 5] = -np.inf, np.nan
    check_op(build, logits, np.int32(5), order=0, runs=2, compiled=["Multinomial"])

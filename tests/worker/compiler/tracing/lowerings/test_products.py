import numpy as np
import pytest

from tests.support.differential import check_op, rand


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dense_layer_with_its_gradients(dtype):
    check_op(
        lambda tf, x, w, b: tf.tanh(tf.matmul(x, w / 8) + b),
        *(rand(*shape, dtype=dtype) for shape in [(19, 70), (70, 83), (83,)]),
        compiled=["MatMul"],
    )


def test_transposed_views_and_broadcast_batches():
    check_op(
        lambda tf, x, y: tf.matmul(tf.transpose(x, [0, 1, 3, 2]), y, adjoint_b=True),
        rand(2, 1, 5, 7),
        rand(3, 11, 5),
    )


def test_a_weight_that_an_unrolled_loop_shares():
    def build(tf, state, weight):
        for _ in range(4):
            state = tf.tanh(tf.matmul(state, weight) / 16)
        return state, tf.reduce_sum(weight * weight)

    check_op(build, rand(19, 75), rand(75, 75), compiled=["MatMul", "AddN"])


def test_a_sum_of_products_whose_terms_are_also_used_alone():
    def build(tf, x, y, z):
        first, second = tf.matmul(x, y), tf.matmul(x, z)
        return tf.add_n([first, second, first, x]), second

    check_op(build, rand(9, 13), rand(13, 13), rand(13, 13))


def test_an_empty_inner_dimension_gives_zeros():
    check_op(lambda tf, x, y: tf.matmul(x, y), rand(3, 0), rand(0, 5), compiled=[])


def test_the_gradient_of_a_joined_input_in_parts():
    def build(tf, x, state, weight):
        for _ in range(3):
            state = tf.tanh(tf.matmul(tf.concat([x, state], 1), weight) / 16)
        return state

    check_op(build, rand(19, 21), rand(19, 75), rand(96, 75), compiled=["MatMul", "SplitV"])

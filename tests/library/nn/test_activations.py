import numpy as np
import pytest

from tests.support.differential import check_error, check_op, ints, rand

NAMES = ["relu", "relu6", "leaky_relu", "elu", "selu", "softplus", "softsign", "crelu", "swish"]


def every_activation(tf, x):
    return [getattr(tf.nn, name)(x) for name in [*NAMES, "sigmoid", "tanh"]]


def test_activations_to_second_order():
    check_op(every_activation, rand(3, 5, low=-8, high=8), order=2)


@pytest.mark.parametrize("x", [[], [np.nan, 0, 6, -100, 100]])
def test_activations_at_the_edges(x):
    check_op(every_activation, np.float32(x), order=0)


def test_biases():
    def build(tf, x, w, b):
        nn = tf.nn
        image = tf.reshape(x, [1, 3, 2, 2])
        return nn.xw_plus_b(x, w, b) ** 2, nn.relu_layer(x, w, b), nn.bias_add(image, b, "NCHW")

    check_op(build, rand(3, 4), rand(4, 3), rand(3), order=2)
    check_error(lambda tf, x, b: tf.nn.bias_add(x, b), rand(2, 3), rand(2))


@pytest.mark.parametrize("shape", [(2, 3, 4), (0, 3, 4)])
def test_softmax(shape):
    def build(tf, x):
        return tf.nn.softmax(x), tf.nn.softmax(x, 0), tf.nn.log_softmax(x, dim=1), tf.nn.l2_loss(x)

    check_op(build, rand(*shape), order=2, compiled=None if shape[0] else ())


@pytest.mark.parametrize("shape", [(4, 3), (2, 2, 3)])
def test_softmax_cross_entropies(shape):
    def build(tf, x, labels, classes):
        return (
            tf.nn.softmax_cross_entropy_with_logits(labels=labels, logits=x),
            tf.nn.softmax_cross_entropy_with_logits_v2(labels, x, axis=0),
            tf.nn.sparse_softmax_cross_entropy_with_logits(labels=classes, logits=x),
        )

    check_op(build, rand(*shape), rand(*shape, low=0, high=1), ints(3, *shape[:-1]), order=2)


@pytest.mark.parametrize("labels", [[0, 3], [-1, 0], [[0, 1, 0], [1, 0, 0]], [0, 1, 2]])
def test_wrong_class_numbers(labels):
    def build(tf, x, y):
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=x)

    check_error(build, rand(2, 3), labels, match="labels")


def test_elementwise_losses():
    def build(tf, x, z):
        return (
            tf.nn.sigmoid_cross_entropy_with_logits(labels=z, logits=x),
            tf.nn.weighted_cross_entropy_with_logits(z, x, 3.0),
            tf.nn.log_poisson_loss(z * 3, x / 50, compute_full_loss=True),
        )

    check_op(build, np.float32([0, -90, 90, 1, -2]), rand(5, low=0.1, high=1), order=2)


def test_dropout_draws_tensorflows_mask():
    def build(tf, x, keep):
        return (
            tf.nn.dropout(x, 1.0),
            tf.nn.dropout(x, 0.7),
            tf.nn.dropout(x, rate=0.4, noise_shape=[4, 1], seed=3),
            tf.nn.dropout(x, tf.stop_gradient(keep)),
        )

    check_op(build, rand(4, 6), np.float32(0.5), runs=2)
    check_error(lambda tf, x: tf.nn.dropout(x, 0.0), rand(2), match="keep_prob is 0.0")

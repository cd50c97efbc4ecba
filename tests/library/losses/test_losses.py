import numpy as np
import pytest

from tests.support.differential import check_error, check_op, ints, rand


@pytest.mark.parametrize("weights", [1.0, np.float32([[1], [0], [2], [0.5]])])
def test_losses_follow_tensorflow(weights):
    def build(tf, labels, scores, classes):
        losses, by_row = tf.losses, np.squeeze(weights)
        return [
            losses.absolute_difference(labels, scores, weights),
            losses.mean_squared_error(labels, scores, weights),
            losses.huber_loss(labels, scores, weights, 0.3),
            losses.log_loss(labels, tf.sigmoid(scores), weights),
            losses.hinge_loss(tf.round(labels), scores, weights),
            losses.cosine_distance(labels, scores, 1, weights),
            losses.mean_pairwise_squared_error(labels, scores, weights),
            losses.sigmoid_cross_entropy(labels, scores, weights, 0.1),
            losses.softmax_cross_entropy(tf.one_hot(classes, 3), scores, by_row, 0.1),
            losses.sparse_softmax_cross_entropy(classes[:, None], scores, weights),
            losses.get_total_loss(),
        ]

    check_op(build, rand(4, 3, low=0, high=1), rand(4, 3), ints(3, 4))


@pytest.mark.parametrize("rows", [3, 0])
def test_reductions(rows):
    def build(tf, losses, weights):
        return [
            tf.losses.compute_weighted_loss(losses, each, reduction=reduction)
            for reduction in sorted(set(tf.losses.Reduction.all()))
            for each in (1.0, 0.0, weights)
        ]

    check_op(build, rand(rows, 2, dtype=np.float64), np.float32([[0, 3]]), tolerance=1e-5)


def test_regularization_joins_the_total():
    def build(tf):
        nothing = tf.losses.get_regularization_loss()
        tf.losses.add_loss(tf.reduce_sum(tf.get_variable("w", [2], regularizer=tf.nn.l2_loss)))
        return nothing, tf.losses.get_total_loss(), tf.losses.get_total_loss(False)

    check_op(build)


@pytest.mark.parametrize(
    "build",
    [
        lambda tf, x: tf.losses.mean_squared_error(x, x[:, 0]),
        lambda tf, x: tf.losses.mean_squared_error(None, x),
        lambda tf, x: tf.losses.mean_squared_error(x, x, x[0]),
        lambda tf, x: tf.losses.mean_squared_error(x, x, reduction="mean"),
        lambda tf, x: tf.losses.cosine_distance(x, x),
        lambda tf, x: tf.losses.get_total_loss(),
    ],
)
def test_bad_arguments(build):
    check_error(build, rand(2, 2))

import numpy as np
import pytest

import tfmini as tf
from tests.support.differential import check_error, check_op, ints, rand

WEIGHTED = pytest.mark.parametrize("weights", [None, np.float32([1, 0, 2, 0.5, 1, 1, 3, 1])])


def check_metrics(make, *args):
    """Each value before and after an update."""

    def build(tf, *inputs):
        values, updates = zip(*make(tf, tf.metrics, *inputs), strict=True)
        return values, tf.group(*updates)

    check_op(build, *args, order=0, runs=2)


@WEIGHTED
def test_means(weights):
    def make(tf, metrics, x, y):
        return [
            metrics.mean(x, weights),
            metrics.accuracy(x > 0, y[:, None] > 0, weights),
            metrics.mean_absolute_error(x, y, weights),
            metrics.mean_squared_error(x, y, weights),
            metrics.root_mean_squared_error(x, y, weights),
            metrics.mean_relative_error(x, y, tf.round(x), weights),
            metrics.mean_cosine_distance(x[:, None], y[:, None], 1, weights),
            metrics.percentage_below(x, 0.5, weights, name="low"),
            metrics.mean_tensor(tf.reshape(x, [8]), weights),
        ]

    check_metrics(make, rand(8), rand(8))


@WEIGHTED
def test_outcomes_and_classes(weights):
    def make(tf, metrics, labels, predictions):
        counts = ["true_positives", "true_negatives", "false_positives", "false_negatives"]
        tensor = None if weights is None else tf.constant(weights)
        binary = [getattr(metrics, name) for name in [*counts, "precision", "recall"]]
        return [
            *(metric(labels, predictions, weights) for metric in binary),
            metrics.mean_iou(labels, predictions, 4, tensor),
            metrics.mean_per_class_accuracy(labels, predictions, 4, tensor),
        ]

    check_metrics(make, ints(3, 8), ints(3, 8))


def test_curves():
    def make(tf, metrics, labels, scores, weights):
        counts = ["true_positives", "true_negatives", "false_positives", "false_negatives"]
        stepped = [getattr(metrics, f"{x}_at_thresholds") for x in [*counts, "precision", "recall"]]
        sums = ["trapezoidal", "careful_interpolation", "minoring", "majoring"]
        return [
            *(metric(labels, scores, [0.2, 0.6], weights) for metric in stepped),
            *(metrics.auc(labels, scores, curve="PR", summation_method=each) for each in sums),
            metrics.auc(labels, scores, weights),
            metrics.auc(labels, scores, thresholds=[0.7, 0.3]),
            metrics.sensitivity_at_specificity(labels, scores, 0.6),
            metrics.specificity_at_sensitivity(labels, scores, 0.6),
        ]

    check_metrics(make, ints(2, 20), rand(20, low=0, high=1), rand(20, low=0))


@WEIGHTED
def test_ranking(weights):
    def make(tf, metrics, labels, scores):
        sparse = tf.SparseTensor([[i, 0] for i in range(8)], np.arange(8) % 5, [8, 2])
        return [
            metrics.precision_at_k(labels, scores, 2, weights=weights),
            metrics.precision_at_k(labels[:, 0], scores, 3, class_id=1),
            metrics.recall_at_k(labels, scores, 2, weights=weights),
            metrics.recall_at_k(sparse, scores, 2),
            metrics.recall_at_top_k(labels, labels[::-1], class_id=2),
            metrics.precision_at_top_k(labels, labels[::-1]),
            metrics.average_precision_at_k(labels[:, 0] % 5, scores, 3, weights),
            metrics.average_precision_at_k(labels, scores, 3),
        ]

    check_metrics(make, ints(6, 8, 3, dtype=np.int64, low=-1), rand(8, 5))


def test_an_update_gives_the_new_value_and_the_initializer_resets():
    labels, predictions = tf.placeholder(tf.int32), tf.placeholder(tf.int32)
    value, update = tf.metrics.accuracy(labels, predictions, None, ["values"], ["updates"])
    assert (value.name, update.name) == ("accuracy/value:0", "accuracy/update_op:0")
    assert tf.get_collection("values") + tf.get_collection("updates") == [value, update]
    with tf.Session():
        tf.local_variables_initializer().run()
        assert update.eval({labels: [1, 2], predictions: [1, 2]}) == 1
        assert update.eval({labels: [[1], [2]], predictions: [1, 0]}) == value.eval() == 0.75
        tf.local_variables_initializer().run()
        assert value.eval() == 0


@pytest.mark.parametrize(
    "build",
    [
        lambda tf, x: tf.metrics.auc(x, x + 5)[1],
        lambda tf, x: tf.metrics.auc(x > 0, x, curve="roc"),
        lambda tf, x: tf.metrics.accuracy(x, x[1:]),
        lambda tf, x: tf.metrics.mean(x, x[1:]),
        lambda tf, x: tf.metrics.mean_iou(tf.abs(x) + 2, x * 0, 2)[1],
    ],
)
def test_bad_arguments(build):
    check_error(build, rand(3))

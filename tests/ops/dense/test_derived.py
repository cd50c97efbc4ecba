import numpy as np

from tests.support.differential import check_error, check_op, ints, rand


def test_l2_normalize_polyval_and_reciprocal():
    def build(tf, x):
        normalized = [tf.math.l2_normalize(x, axis) for axis in (None, 1)]
        return normalized, tf.math.polyval([2.0, x[0], 1.0], x), tf.math.reciprocal_no_nan(x)

    check_op(build, np.float32([[1, -2, 3], [0, 0, 0]]))


def test_linspace():
    def build(tf, ends, count):
        fixed = [tf.linspace(ends[0], ends[1], num) for num in (1, 2, 7)]
        return fixed, tf.lin_space(0, 9, count), tf.linspace(ends, 5.0, 4, axis=-1)

    check_op(build, rand(2), np.int32(4))


def test_confusion_matrix():
    def build(tf, labels, guesses, weights):
        weighted = tf.confusion_matrix(labels, guesses, 5, tf.float32, weights=weights)
        return tf.confusion_matrix(labels, guesses), weighted

    check_op(build, ints(3, 20), ints(4, 20), rand(20))
    check_error(lambda tf, x: tf.confusion_matrix(x, x, 2), np.int32([0, 2]))
    check_error(lambda tf, x: tf.confusion_matrix(x, x), np.int32([-1, 2]))

import numpy as np

from tests.support.differential import check_error, check_op, rand


def test_map_fn():
    def build(tf, x, y):
        return (
            tf.map_fn(lambda row: tf.map_fn(lambda each: each * each * y[0], row), x),
            tf.map_fn(lambda p: (p[0] * p[1], p[1] > 0), (x, y), (tf.float32, tf.bool)),
        )

    check_op(build, rand(3, 2), rand(3))


def test_map_fn_of_no_rows():
    check_op(lambda tf, x: tf.map_fn(tf.square, x), rand(0, 2), order=0, unknown_shapes=False)


def test_scan():
    def build(tf, x, start):
        return (
            tf.scan(lambda a, row: tf.sin(a) * row, x, reverse=True),
            tf.scan(lambda a, row: (a[1] * row, a[0] + row), x, (start, -start)),
        )

    check_op(build, rand(3, 2), rand(2))


def test_folds():
    def build(tf, x, start):
        return tf.foldl(lambda a, row: a * row + 1, x), tf.foldr(lambda a, r: a * r + 1, x, start)

    check_op(build, rand(3, 2), rand(2))


def test_errors():
    check_error(lambda tf, x: tf.map_fn(tf.square, x), np.float32(1), match="rank 1 or more")
    check_error(lambda tf, x: tf.map_fn(lambda r: (r, r), x), rand(2), match="structure of dtype")

import itertools

import numpy as np

import tfmini
from tests.support.differential import check_op, ints, rand

FLAGS = list(itertools.product([False, True], repeat=2))


def each(*names):
    return lambda tf, x: [getattr(tf.math, f)(x, -1, *flags) for f in names for flags in FLAGS]


def test_scans():
    check_op(each("cumsum", "cumprod"), rand(2, 4, dtype=np.float64), order=2)
    check_op(each("cumsum", "cumprod"), ints(100, 2, 5, dtype=np.int8))
    check_op(each("cumsum", "cumprod"), rand(2, 0), compiled=())  # nothing to compute
    check_op(lambda tf, x: tf.math.cumulative_logsumexp(x, reverse=True), rand(4, 2) * 20)


def test_cumprod_has_its_true_gradient_at_zeros():
    with tfmini.Graph().as_default(), tfmini.Session() as session:
        x = tfmini.constant([2.0, 0.0, 3.0, 0.0, 5.0])
        assert session.run(tfmini.gradients(tfmini.cumprod(x), x)[0]).tolist() == [1, 8, 0, 0, 0]

import itertools

import numpy as np
import pytest

from tests.support.differential import check_error, check_op, ints, rand

FLAGS = list(itertools.product([False, True], repeat=2))


def every_way(tf, a, b):
    flip = tf.linalg.matrix_transpose
    return [tf.matmul(flip(a) if x else a, flip(b) if y else b, x, y) for x, y in FLAGS]


@pytest.mark.parametrize(
    "a, b", [((2, 3), (3, 4)), ((2, 1, 2, 3), (3, 3, 4)), ((2, 2, 3), (3, 1)), ((2, 0), (0, 3))]
)
def test_matmul(a, b):
    check_op(every_way, rand(*a), rand(*b), order=2)


def test_matmul_of_other_dtypes():
    def build(tf, x, y):
        z = tf.complex(x, y)
        pairs = [(z[0], z[1]), (z, z)]
        products = [tf.matmul(*pair, transpose_a=True, adjoint_b=True) for pair in pairs]
        return [tf.imag(product) for product in products]

    check_op(build, rand(2, 2, 2), rand(2, 2, 2))
    check_op(lambda tf, x: x @ x, ints(9, 3, 3))
    check_op(lambda tf, x: x @ x, rand(3, 3, dtype=np.float16))


def test_einsum():
    def build(tf, a, b, c):
        unary = [tf.einsum(equation, c) for equation in ("ij->j", "ji")]
        return unary, [
            tf.einsum("bij,jk->bik", a, b),
            tf.einsum("bij,jk,kl->lb", a, b, c),
            tf.einsum("...j, jk", a, b),
            tf.einsum("i...,i...->...", a, b[:2, :3]),
            tf.einsum("...ij,...jk->...ik", a, b[None]),
        ]

    check_op(build, rand(2, 5, 3), rand(3, 4), rand(4, 4), order=2)


def test_einsum_along_a_diagonal():
    def build(tf, b, c):
        return tf.einsum("ii->i", c), tf.einsum("ii", c), tf.einsum("ij,kk->i", b, c)

    check_op(build, rand(3, 4), rand(4, 4), order=2, compiled=[])


def test_tensordot():
    def build(tf, a, b):
        every = [0, 1, 2, [[2, 1], [1, 0]], (-1, 1), [[0, 1, 2], [2, 0, 1]]]
        return [tf.tensordot(a, b, axes) for axes in every]

    check_op(build, rand(2, 3, 3), rand(3, 3, 2))


@pytest.mark.parametrize("known", [True, False])
def test_mismatched_sizes(known):
    check_error(lambda tf, x: x @ x, rand(2, 3), match="3 and 2", known_shapes=known)
    check_error(lambda tf, x: tf.einsum("ij,jk", x, x), rand(2, 3), known_shapes=known)


def test_bad_arguments():
    check_error(lambda tf, x: x @ x, rand(3), match="rank 2")
    check_error(lambda tf, x: tf.matmul(x, x, transpose_a=True, adjoint_a=True), rand(2, 2))
    check_error(lambda tf, x: tf.einsum("ij->k", x), rand(2, 2))
    check_error(lambda tf, x: tf.tensordot(x, x, 3), rand(2, 2))

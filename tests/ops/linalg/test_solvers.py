import itertools

import numpy as np
import pytest

from tests.support.differential import check_error, check_op, rand

FLAGS = [False, True]


def doubles(*shape):
    return rand(*shape, dtype=np.float64)


def test_inverses_determinants_and_systems():
    def build(tf, a, b):
        chol = tf.cholesky(tf.matmul(a, a, adjoint_b=True))
        return [
            [(tf.matrix_inverse(a, flag), tf.matrix_solve(a, b, flag)) for flag in FLAGS],
            [tf.matrix_triangular_solve(a, b[0], *f) for f in itertools.product(FLAGS, FLAGS)],
            tf.matrix_determinant(a),
            tf.linalg.slogdet(a).log_abs_determinant,
            tf.stop_gradient(tf.linalg.slogdet(a).sign),
            chol,
            tf.cholesky_solve(chol, b),
            tf.linalg.logdet(tf.matmul(a, a, adjoint_b=True)),
        ]

    check_op(build, doubles(2, 3, 3) + 3 * np.eye(3), doubles(2, 3, 2), order=2)


def test_a_triangular_system_of_several_panels():
    def build(tf, a, b):
        return [tf.matrix_triangular_solve(a, b, lower) for lower in FLAGS]

    check_op(build, rand(150, 150) + 40 * np.eye(150, dtype=np.float32), rand(150, 2), order=0)


@pytest.mark.parametrize("rows, columns", [(5, 3), (2, 4)])
def test_least_squares(rows, columns):
    def build(tf, a, b):
        exact = tf.stop_gradient(tf.matrix_solve_ls(a, b, fast=False))
        return exact, tf.matrix_solve_ls(a, b), tf.linalg.lstsq(a, b, 0.3)

    check_op(build, doubles(2, rows, columns), doubles(2, rows, 2), unknown_shapes=False)


def test_empty_and_indefinite():
    check_op(lambda tf, a: (tf.matrix_inverse(a), tf.matrix_determinant(a)), rand(2, 0, 0), order=0)
    one_indefinite = np.float32([np.eye(2), -np.eye(2)])
    check_op(lambda tf, a: tf.matrix_band_part(tf.cholesky(a), -1, 0), one_indefinite, order=0)


def test_errors():
    singular = np.zeros((2, 2), np.float32)
    check_error(lambda tf, a: tf.matrix_inverse(a), singular, match="not invertible")
    check_error(lambda tf, a: tf.matrix_solve(a, a), singular, match="not invertible")
    check_error(lambda tf, a: tf.matrix_determinant(a), rand(2, 3), match="2 and 3")
    check_error(lambda tf, a, b: tf.matrix_solve(a, b), rand(2, 2), rand(3, 1))

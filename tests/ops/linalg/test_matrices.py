import numpy as np
import pytest

from tests.support.differential import check_error, check_op, ints, rand


def test_diagonals_bands_and_transposes():
    def build(tf, x, v):
        bands = [tf.matrix_band_part(x, *sides) for sides in ((0, -1), (-1, 0), (1, 1))]
        return bands, [
            tf.diag(v),
            tf.diag_part(x[0, :, :3]),
            tf.matrix_diag(v),
            tf.matrix_diag(v, k=1),
            tf.matrix_diag(v, k=-1, num_rows=5, padding_value=9),
            tf.matrix_diag_part(x),
            tf.matrix_set_diag(x, v),
            tf.matrix_transpose(x),
            tf.linalg.adjoint(tf.placeholder_with_default(x, None)),
            tf.trace(x),
            tf.linalg.matvec(x, v, transpose_a=True),
            tf.cross(v, x[:, :, 0]),
        ]

    check_op(build, rand(2, 3, 4), rand(2, 3))


@pytest.mark.parametrize("align", ["RIGHT_LEFT", "LEFT_RIGHT"])
def test_packed_bands(align):
    def build(tf, x):
        band = tf.linalg.diag_part(x, k=(-2, 2), padding_value=7, align=align)
        back = tf.linalg.diag(band, k=(-2, 2), num_rows=3, num_cols=4, align=align)
        return band, back, tf.linalg.set_diag(-x, band, k=(-2, 2), align=align)

    check_op(build, ints(99, 2, 3, 4), compiled=[])


def test_eye_and_empty():
    def build(tf, n, empty):
        eyes = tf.eye(3), tf.eye(2, 3, [2], tf.int32), tf.eye(n), tf.eye(2, dtype=tf.bool)
        return eyes, tf.matrix_diag(empty), tf.trace(tf.matrix_diag(empty))

    check_op(build, np.int32(2), rand(0, 2))


def test_norms():
    def build(tf, x):
        vectors = [tf.norm(x, order, 1) for order in ("euclidean", 1, 3, np.inf)]
        matrices = [tf.norm(x, order, (0, 2), order == 1) for order in ("fro", 1, 2, np.inf)]
        return tf.norm(x), tf.linalg.normalize(x, 1, 2), vectors, matrices

    check_op(build, rand(2, 3, 4, dtype=np.float64))


def test_a_zero_vector_has_a_zero_gradient_of_its_norm():
    check_op(lambda tf, x: tf.norm(x, axis=1), np.float32([[0, 0], [3, 4]]))


def test_errors():
    check_error(lambda tf, x: tf.diag_part(x), rand(2, 3))
    check_error(lambda tf, x: tf.matrix_set_diag(x, x[0]), rand(2, 3), known_shapes=False)
    check_error(lambda tf, x: tf.matrix_band_part(x, 5, 0), rand(2, 3))
    check_error(lambda tf, x: tf.matrix_transpose(x), rand(2))
    check_error(lambda tf, x: tf.norm(x, "fro"), rand(2))

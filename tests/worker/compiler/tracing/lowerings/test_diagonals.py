import numpy as np
import pytest

from tests.support.differential import check_op, rand

OPS = ["MatrixDiagV3", "MatrixDiagPartV3", "MatrixSetDiagV3"]


@pytest.mark.parametrize(("k", "length"), [(0, 4), (3, 3), (-1, 3)])
def test_one_diagonal(k, length):
    def build(tf, x, diagonal):
        return (
            tf.linalg.diag(diagonal, k=k, padding_value=0.5),
            tf.linalg.diag(diagonal, k=k, num_rows=9),
            tf.linalg.diag_part(x, k=k),
            tf.linalg.set_diag(x, diagonal, k=k),
        )

    check_op(build, rand(2, 4, 6), rand(2, length), order=0, compiled=OPS)


@pytest.mark.parametrize("lower", [1, -3])
def test_a_band_with_fed_limits(lower):
    arguments = rand(2, 4, 6), np.int64(lower), np.int64(2)
    check_op(lambda tf, *args: tf.matrix_band_part(*args), *arguments, compiled=["MatrixBandPart"])

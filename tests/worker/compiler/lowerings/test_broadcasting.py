"""Slices whose size is at most 1 broadcast in symbolic code, as they do in NumPy."""

import numpy as np
import pytest

from tests.support.differential import check_op, rand

CASES = {
    "first": lambda tf, x, i: x - x[:, :1],
    "last": lambda tf, x, i: x[:, -1:] * x,
    "both": lambda tf, x, i: x[:1] * x[:, :, -1:],
    "at a fed place": lambda tf, x, i: x * x[:, i : i + 1],
    "a batch of matrices": lambda tf, x, i: tf.matmul(x, x[:1], transpose_b=True),
}


@pytest.mark.parametrize("name", CASES)
def test_a_slice_of_one(name):
    check_op(CASES[name], rand(3, 4, 5), np.int32(2))

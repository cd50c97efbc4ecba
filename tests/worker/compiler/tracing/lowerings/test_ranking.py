import numpy as np
import pytest

from tests.support.differential import check_op, ints, rand


@pytest.mark.parametrize("k", [1, 5, 13])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_top_k_keeps_the_first_of_equals(k, dtype):
    x = ints(6, 2, 9, 13).astype(dtype)
    check_op(lambda tf, x: tuple(tf.nn.top_k(x, k)), x, order=0, compiled=["TopKV2"])


def test_in_top_k_with_ties_infinities_and_targets_that_are_no_class():
    x = ints(4, 40, 11).astype(np.float32)
    x[3, 4], x[5, 0] = np.inf, np.nan
    targets = ints(12, 40, low=-1)
    check_op(lambda tf, x, y: tf.nn.in_top_k(x, y, 3), x, targets, compiled=["InTopKV2"])


@pytest.mark.parametrize("k", [0, 3, 70, 90])
def test_top_k_with_a_fed_k(k):
    check_op(
        lambda tf, x, k: tuple(tf.nn.top_k(x, k)), rand(2, 90), np.int32(k), compiled=["TopKV2"]
    )


def test_the_places_of_numbers_in_sorted_rows():
    def build(tf, table, x):
        return tf.searchsorted(table, x), tf.searchsorted(table, x, "right", tf.int64)

    arguments = np.sort(ints(9, 3, 12)), ints(11, 3, 7, low=-1)
    check_op(build, *arguments, compiled=["LowerBound", "UpperBound"])

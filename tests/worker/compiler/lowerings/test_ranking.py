import numpy as np
import pytest

from tests.support.differential import check_op, ints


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

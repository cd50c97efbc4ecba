import numpy as np
import pytest

from tfmini_ps.accumulators import DenseAccumulator, Quota, SparseAccumulator


def test_a_round_takes_one_gradient_from_each_replica_and_no_more_than_it_needs():
    accumulator = DenseAccumulator((), averages=True)
    for replica, value in [("a", 1.0), ("a", 100.0), ("b", 3.0), ("c", 100.0)]:
        accumulator.add(0, np.array(value), Quota(replica, share=1, total=2))
    assert accumulator.take() == [2.0]


def test_it_follows_a_global_step_that_jumps():
    accumulator = DenseAccumulator((), averages=True)
    accumulator.add(7, np.array(1.0), Quota("a", 1, 1))
    accumulator.take()
    accumulator.add(7, np.array(1.0), Quota("late", 1, 1))
    assert accumulator.count == 0


def test_it_neither_keeps_nor_changes_the_arrays_that_it_is_given():
    given = np.ones((1, 2))
    dense, sparse = DenseAccumulator(None, False), SparseAccumulator(None, False)
    dense.add(0, given)
    sparse.add(0, np.array([0]), given, None)
    given[:] = 5
    assert dense.take()[0].tolist() == sparse.take()[1].tolist() == [[1, 1]]


@pytest.mark.parametrize(("indices", "width"), [([0, 4], 2), ([0, -1], 2), ([0, 1], 3)])
def test_a_bad_sparse_gradient_changes_nothing(indices, width):
    accumulator = SparseAccumulator((4, 2), averages=True)
    with pytest.raises(ValueError, match=r"not in \[0, 4\)|takes gradients of shape"):
        accumulator.add(0, np.array(indices), np.ones((2, width)), None)
    assert accumulator.count == 0

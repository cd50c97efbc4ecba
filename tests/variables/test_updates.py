import numpy as np
import pytest

import tfmini as tf
from tests.support.differential import check_error, check_op, ints, rand
from tests.support.runtime import open_session

ROW_FORMS = ["update", "add", "sub", "mul", "div", "min", "max"]


@pytest.mark.parametrize(
    ("ids", "updates"),
    [
        ([3, 0, 3], np.linspace(-2, 3, 6, dtype=np.float32).reshape(3, 2)),
        ([[3, 0], [1, 3]], np.int32([-3, 2, 5, -2, 1, 4, -1, 3]).reshape(2, 2, 2)),
        ([1, 1], np.float64(3)),
        ([], np.zeros((0, 2), np.float32)),
    ],
)
def test_scatter_into_rows(ids, updates):
    table = ints(50, 4, 2, low=-50).astype(updates.dtype)

    def build(tf, ids, updates):
        return [getattr(tf, f"scatter_{f}")(tf.Variable(table), ids, updates) for f in ROW_FORMS]

    check_op(build, np.int32(ids), updates, order=0, runs=2)


def test_scatter_into_slices():
    table = rand(3, 2, 2)

    def build(tf, places, updates):
        forms = tf.scatter_nd_update, tf.scatter_nd_add, tf.scatter_nd_sub
        return [form(tf.Variable(table), places, updates) for form in forms]

    check_op(build, np.int64([[2, 1], [0, 0], [2, 1]]), rand(3, 2), order=0)


def test_scatter_minimum_and_maximum_into_slices():
    low, high = tf.Variable([[1, 5], [3, 7]]), tf.Variable([[1, 5], [3, 7]])
    given = [[0, 1], [1, 0]], [4, 4]
    with tf.Session():
        tf.global_variables_initializer().run()
        assert low.scatter_nd_min(*given).eval().tolist() == [[1, 4], [3, 7]]
        assert high.scatter_nd_max(*given).eval().tolist() == [[1, 5], [4, 7]]


@pytest.mark.parametrize("known", [True, False])
def test_updates_of_the_wrong_shape(known):
    def build(tf, updates):
        return tf.scatter_add(tf.Variable(tf.zeros([4, 2])), [0, 1], updates)

    check_error(build, rand(2, 3), known_shapes=known)


@pytest.mark.parametrize("bad", [6, -1])
def test_an_index_out_of_range_writes_nothing(bad):
    ids, rows = tf.placeholder(tf.int32, [2]), tf.ones([2, 2])
    with tf.device("/job:ps"):
        table = tf.Variable(tf.fill([6, 2], 2.0))
    writes = [getattr(tf, f"scatter_{form}")(table, ids, rows * 3) for form in ROW_FORMS]
    writes.append(tf.scatter_nd_add(table, ids[:, None], rows))
    writes.append(
        tf.train.MomentumOptimizer(1.0, 0.5).apply_gradients([(tf.IndexedSlices(rows, ids), table)])
    )
    with open_session(on_cluster=True) as session:
        session.run(tf.global_variables_initializer())
        before = session.run(tf.global_variables())
        for write in writes:
            with pytest.raises(tf.errors.InvalidArgumentError, match=rf"{bad} is not in \[0, 6\)"):
                session.run(write, {ids: [0, bad]})
        np.testing.assert_array_equal(session.run(tf.global_variables()), before)

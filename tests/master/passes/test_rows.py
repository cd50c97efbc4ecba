import numpy as np
import pytest

import tfmini as tf
from tests.support.graphs import PS
from tests.support.runtime import open_session

VALUES = np.arange(9).reshape(3, 3)
IDS = np.array([[2, 0], [2, 2], [1, 0]])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"axis": 1}, VALUES[:, IDS]),
        ({"axis": 1, "batch_dims": 1}, np.take_along_axis(VALUES, IDS, 1)),
    ],
    ids=["columns", "batched"],
)
def test_a_remote_look_up_that_is_not_of_rows_keeps_its_answer(options, expected):
    with tf.device(PS):
        table = tf.Variable(VALUES)
    ids = tf.placeholder(tf.int64, [None, 2])
    picked = tf.gather(table, ids, **options) * 1
    with open_session(on_cluster=True) as session:
        session.run(table.initializer)
        np.testing.assert_array_equal(session.run(picked, {ids: IDS}), expected, strict=True)

import numpy as np
import pytest

from tests.support.differential import check_op, rand


@pytest.mark.parametrize("limit", [0.2, 100.0])
def test_clipping_follows_tensorflow(limit):
    def build(tf, x, y):
        rows = tf.IndexedSlices(y, tf.constant([0, 3]))
        clipped, norm = tf.clip_by_global_norm([x, None, rows], limit)
        assert clipped[1] is None
        return [
            tf.clip_by_norm(x, limit),
            tf.clip_by_norm(x, limit, axes=[1]),
            tf.clip_by_norm(rows, limit).values,
            tf.clip_by_average_norm(x, limit),
            tf.clip_by_global_norm([x], limit, use_norm=tf.constant(7.0))[0],
            (clipped[0], clipped[2].values, norm),
        ]

    check_op(build, rand(3, 2), rand(2, 2))


def test_zeros_and_infinities():
    check_op(lambda tf, x: tf.clip_by_norm(x, 1.0), np.zeros(3, np.float32))
    check_op(lambda tf, x: tf.clip_by_global_norm([x], 1.0), np.float32([1, np.inf]), order=0)

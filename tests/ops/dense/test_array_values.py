"""Every array op against TensorFlow. A case returns several results, since each call costs."""

import numpy as np
import pytest

from tests.support.differential import check_op, ints, rand


def words(*shape):
    return np.array([f"w{i % 3}".encode() for i in range(int(np.prod(shape)))], object).reshape(
        shape
    )


def test_shapes():
    def build(tf, x):
        return [
            *(tf.shape(x), tf.size(x), tf.rank(x), tf.shape(x, out_type=tf.int64)),
            *tf.shape_n([x, x[0]]),
            tf.broadcast_dynamic_shape(tf.shape(x), [5, 1, 4, 1]),
            tf.bitcast(x, tf.uint8),
            tf.bitcast(tf.bitcast(x, tf.int16), tf.int32),
        ]

    check_op(build, rand(2, 1, 3), order=0)


@pytest.mark.parametrize("rows", [2, 0])
def test_shaping(rows):
    def build(tf, x):
        return [
            tf.reshape(x, [-1, 3]),
            tf.reshape(x, [tf.shape(x)[0], 3]),
            tf.expand_dims(x, -1),
            tf.expand_dims(x, dim=0),
            tf.squeeze(x, [1]),
            tf.tile(x, [2, 3, 1]) ** 2,
            tf.broadcast_to(x, [2, rows, 4, 3]),
            tf.transpose(x),
            tf.transpose(x, [2, 0, 1]),
            tf.ensure_shape(x, [None, 1, 3]),
        ]

    check_op(build, rand(rows, 1, 3), order=2)


def test_creation():
    def build(tf, x, n, ids):
        return [
            *(tf.fill([2, n], x[0]), tf.zeros([n, 2], tf.int64), tf.zeros(3, tf.string)),
            *(tf.ones([40, 40]), tf.ones([], tf.bool), tf.zeros(x.shape[:0]), tf.ones([0, 2])),
            *(tf.zeros_like(x), tf.ones_like(x, tf.int32), tf.ones_like(ids, optimize=False)),
            *(tf.range(n), tf.range(5, 0, -2), tf.range(0, 1, 0.3), tf.range(n, dtype=tf.float64)),
            *(tf.one_hot(ids, 3), tf.one_hot(ids, n, 5, -1, axis=0), tf.one_hot(n, 4, "y", "n")),
            *(tf.sequence_mask(ids), tf.sequence_mask(ids, 4, tf.float32)),
        ]

    check_op(build, rand(3), np.int32(3), np.array([[0, 2], [-1, 3]], np.int32))


def test_joining():
    def build(tf, x, y, axis):
        return [
            tf.concat([x, y, x[:, :0]], 1) ** 2,
            tf.concat([x, x], axis),
            tf.concat([y], 0),
            tf.split(x, 2, -1)[1],
            *tf.split(x, 1),
            *tf.split(x, [1, -1, 0], 1),
            tf.stack([x, x * 2], -1),
            tf.stack([x[0, 0], 1.0]),
            tf.unstack(y, 3, 1)[2],
        ]

    check_op(build, rand(2, 4), rand(2, 3), np.int32(-2), order=2)


def test_slicing():
    def build(tf, x, i):
        return [
            *(x[1], x[-1, ..., 0], x[:, None, ::-2], x[..., tf.newaxis], x[1, 2, 3], x[5:]),
            *(x[i], x[i:, :-i] ** 2, x[:, 3:0:-i], x[tf.cast(i, tf.int64), 1:], x[x[:, 0, 0] > -9]),
            tf.slice(x, [0, i, 1], [-1, 2, 2]) ** 2,
            tf.strided_slice(x, [0, 1], [2, 9]),
            tf.strided_slice(x, [1, 0], [0, 0], [1, 2], end_mask=2, shrink_axis_mask=1),
        ]

    check_op(build, rand(2, 3, 4), np.int32(1), order=2)


def test_strings_are_moved_like_numbers():
    def build(tf, x):
        return [
            *(x[0, 1], tf.gather(x[0], 2), tf.gather_nd(x, [1, 1]), tf.unstack(x[0], 3)[0]),
            *(tf.tile(x, [2, 1]), tf.stack([x[0, 0], x[1, 1]]), tf.fill([2], x[0, 0])),
            *(tf.pad(x, [[1, 0], [0, 1]], constant_values="-"), tf.zeros_like(x)),
            *tf.unique(tf.reshape(x, [-1])),
            *tf.setdiff1d(x[0], x[1, :1]),
        ]

    check_op(build, words(2, 3), order=0)


@pytest.mark.parametrize("picks", [2, 0])
def test_gathering(picks):
    def build(tf, x, ids):
        return [
            *(tf.gather(x, ids) ** 2, tf.gather(x, 1), tf.gather(x, ids[0], axis=-1)),
            *(tf.gather(x, ids, axis=1) ** 2, tf.gather(x, ids, batch_dims=1)),
            *(tf.gather(x, ids, axis=2, batch_dims=1), tf.batch_gather(x, ids)),
        ]

    check_op(build, rand(3, 4, 3), ints(3, 3, picks), order=2 if picks else 0)


def test_gathering_by_coordinates_and_masks():
    def build(tf, x, ids, mask):
        return [
            *(tf.gather_nd(x, ids) ** 2, tf.gather_nd(x, ids[:, :1])),
            tf.gather_nd(x, ids, batch_dims=1),
            *(tf.boolean_mask(x, mask), tf.boolean_mask(x, mask[0], axis=1), tf.where(mask)),
        ]

    check_op(build, rand(3, 4, 3), ints(3, 3, 2), ints(2, 3, 4).astype(bool), order=2)


def test_scattering():
    def build(tf, x, updates):
        distinct, repeated = [[2], [0], [3]], [[2], [0], [2]]
        return [
            tf.scatter_nd(repeated, updates, [5, 2]) ** 2,
            tf.scatter_nd([[0, 1], [3, 0]], updates[0], [4, 2]),
            tf.tensor_scatter_update(x, distinct, updates),
            tf.tensor_scatter_add(x, repeated, updates),
            tf.tensor_scatter_sub(x, repeated, updates),
            tf.tensor_scatter_nd_min(x, repeated, updates),
            tf.tensor_scatter_nd_max(x, repeated, updates),
        ]

    check_op(build, rand(4, 2), rand(3, 2))


def test_partition_and_stitch():
    def build(tf, x, owners):
        parts = tf.dynamic_partition(x, owners, 4)
        places = tf.dynamic_partition(tf.range(5), owners, 4)
        return [
            parts[0] ** 2,
            parts[3],
            tf.dynamic_stitch(places, parts),
            tf.dynamic_stitch([1, [[0], [2]]], [x[0], x[1:3, None]]),
        ]

    check_op(build, rand(5, 2), np.array([2, 0, 0, 1, 2], np.int32), order=2)


def test_padding():
    def build(tf, x):
        margins = [[1, 0], [2, 2]]
        return [
            tf.pad(x, margins) ** 2,
            tf.pad(x, margins, constant_values=7.0),
            tf.pad(x, margins, "REFLECT") ** 2,
            tf.pad(x, [[2, 1], [3, 3]], "symmetric"),
        ]

    check_op(build, rand(2, 3), order=2)


def test_reordering():
    def build(tf, x):
        margins = [[1, 1], [0, 2]]
        batched = tf.space_to_batch_nd(x, [2, 3], margins)
        return [
            *(tf.reverse(x, [1, -1]), tf.roll(x, [1, -2], [1, 2]), tf.roll(x, 5, 3)),
            tf.reverse_sequence(x, [3, 0], seq_axis=2),
            tf.reverse_sequence(x, [1, 2, 4, 4], seq_dim=1, batch_dim=3),
            *(tf.space_to_depth(x, 2), tf.depth_to_space(x, 2), tf.space_to_batch(x, margins, 2)),
            *(batched, tf.batch_to_space_nd(batched, [2, 3], [[0, 1], [1, 0]])),
            tf.batch_to_space(tf.tile(x, [2, 1, 1, 1]), margins, 2),
            *tf.required_space_to_batch_paddings([4, 5], [3, 2], margins),
        ]

    check_op(build, rand(2, 4, 4, 4))


def test_patterns():
    def build(tf, x, counts):
        return [
            *(tf.repeat(x, 2), tf.repeat(x, counts, 1), tf.repeat(x, [1, 2], axis=0)),
            *tf.meshgrid(x[0], x[:, 0], [1.0]),
            *tf.meshgrid(x[0], x[:, 0], indexing="ij"),
        ]

    check_op(build, rand(2, 3), np.array([2, 0, 1], np.int32))


@pytest.mark.parametrize("length", [40, 0])
def test_finding_and_counting(length):
    def build(tf, x):
        return [
            *(tf.unique(x), tf.unique_with_counts(x, tf.int64), tf.setdiff1d(x, [1, 5])),
            *(tf.bincount(x), tf.bincount(x, minlength=12), tf.bincount(x, maxlength=3)),
            tf.bincount(x, tf.cast(x, tf.float32)),
            tf.invert_permutation(tf.reverse(tf.range(length), [0])),
        ]

    check_op(build, ints(9, length), order=0, compiled=None if length else ())


def test_ranking():
    def build(tf, x, tied):
        return [
            *(tf.nn.top_k(x, 2), tf.nn.top_k(x, 12), tf.nn.top_k(tied, 2), tf.nn.top_k(tied, 0)),
            *(tf.sort(x), tf.sort(x, 0, "DESCENDING"), tf.sort(tied), tf.argsort(x, 0)),
            tf.argsort(tied, direction="DESCENDING", stable=True),
            tf.nn.in_top_k(tf.cast(tied, tf.float32), [0, 5, 12], 3),
            tf.nn.in_top_k([[np.nan, 0.0], [1.0, 0.0]], [1, 0], 2),
            tf.searchsorted(tf.sort(tied), tied),
            tf.searchsorted(tf.sort(tied), tied[:, :2], "right", tf.int64),
        ]

    check_op(build, rand(3, 12), ints(3, 3, 12, low=-2))


def test_sorted_segments():
    def build(tf, x, ids):
        kinds = ("sum", "mean", "min", "max", "prod")
        return [getattr(tf, f"segment_{kind}")(x, ids) for kind in kinds]

    x = rand(5, 2)
    x[0], x[1, 0], x[4] = 0, 0, x[3]  # zeros for the product, and a tie
    check_op(build, x, np.array([0, 0, 2, 3, 3], np.int32))


def test_unsorted_segments():
    def build(tf, x, ids):
        kinds = ("sum", "mean", "sqrt_n", "min", "max", "prod")
        results = [getattr(tf, f"unsorted_segment_{kind}")(x, ids, 3) for kind in kinds]
        return [*results, tf.unsorted_segment_sum(x[:0], ids[:0], 2)]

    check_op(build, rand(2, 3, 2), np.array([[2, 0, -1], [2, 1, 2]], np.int64))


def test_integer_segments():
    def build(tf, x):
        return tf.segment_mean(x, [0, 0, 2]), tf.unsorted_segment_max(x, [0, 0, 2], 4)

    check_op(build, np.array([-3, -4, 5], np.int32), order=0)


def test_sparse_segments():
    def build(tf, x, rows, ids):
        return [
            getattr(tf, f"sparse_segment_{kind}")(x, rows, ids, **options)
            for kind in ("sum", "mean", "sqrt_n")
            for options in ({}, {"num_segments": 5}, {"sparse_gradient": True})
        ]

    check_op(build, rand(4, 2), np.int32([3, 0, 3, 1]), np.int32([0, 0, 2, 2]))

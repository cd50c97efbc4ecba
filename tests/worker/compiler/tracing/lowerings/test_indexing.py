import functools

import numpy as np
import pytest

import tfmini
from tests.support.compiled import compare
from tests.support.differential import check_error, check_op, ints, rand


@pytest.mark.parametrize(("axis", "batch_dims"), [(0, 0), (1, 0), (-1, 0), (2, 1)])
def test_gather(axis, batch_dims):
    check_op(
        lambda tf, x, ids: tf.gather(x, ids, axis=axis, batch_dims=batch_dims),
        rand(4, 5, 11),
        ints(4, 4, 3),
        compiled=["GatherV2"],
    )


def test_gather_by_coordinates_and_its_gradient():
    check_op(
        lambda tf, x, ids: tf.gather_nd(x, ids),
        rand(4, 5, 3),
        ints(4, 7, 2, 2),
        compiled=["GatherNd", "ScatterNd"],
    )


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_rows_whose_number_depends_on_the_data(dtype):
    def build(tf, table, ids):
        distinct, places = tf.unique(ids)
        rows = tf.gather(table, tf.cast(distinct, tf.int32) + 100)
        sums = tf.unsorted_segment_sum(tf.gather(rows, places), places, tf.shape(distinct)[0])
        return distinct, places, sums

    ids = ints(100, 301, dtype=dtype, low=-100)
    check_op(build, rand(200, 11), ids, order=0, compiled=["Unique", "UnsortedSegmentSum"])


@pytest.mark.parametrize(("rows", "width"), [(30, 1), (30, 11), (900, 131)])
def test_unsorted_segments_drop_negative_ids_and_fill_empty_ones(rows, width):
    def build(tf, x, ids):
        ops = (tf.unsorted_segment_sum, tf.unsorted_segment_max, tf.unsorted_segment_prod)
        return [op(x, ids, 41) for op in ops]

    check_op(build, rand(rows, width, low=-1, high=1), ints(38, rows, low=-2), order=0)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "div", "min", "max", "update"])
def test_scatter_applies_repeated_indices_in_order(name):
    def build(tf, ids, updates):
        table = tf.Variable(np.linspace(-1, 1, 77, dtype=np.float32).reshape(7, 11))
        return table + 0, getattr(tf, f"scatter_{name}")(table, ids, updates).op

    arguments = (ints(7, 4, 3), rand(4, 3, 11, low=0.5))
    check_op(build, *arguments, order=0, runs=2, compiled=[], unknown_shapes=False)


def test_scatter_by_coordinates():
    def build(tf, ids, updates):
        table = tf.Variable(np.ones((4, 5, 3), np.float32))
        return tf.identity(tf.scatter_nd_add(table, ids, updates))

    check_op(build, ints(4, 9, 2), rand(9, 3), order=0, runs=2, compiled=["ScatterNdAdd"])


@pytest.mark.parametrize("index", [-1, 5, 1 << 40])
@pytest.mark.parametrize(
    "build",
    [
        lambda tf, x, ids: tf.gather(x, ids),
        lambda tf, x, ids: tf.gather_nd(x, tf.stack([ids * 0, ids], 1)),
        lambda tf, x, ids: tf.unsorted_segment_sum(x[:3], tf.abs(ids) * 5, 5),
        lambda tf, x, ids: tf.identity(tf.scatter_add(tf.Variable(tf.ones([5, 5])), ids, x[:3])),
    ],
    ids=["gather", "gather_nd", "segments", "scatter"],
)
def test_an_index_out_of_range(build, index):
    check_error(build, rand(5, 5), np.array([0, index, 0]), match="is not in")


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrt_n"])
@pytest.mark.parametrize("count", [None, 12])
def test_sparse_segments_and_their_gradients(combiner, count):
    name = "SparseSegment" + combiner.title().replace("_", "")
    check_op(
        lambda tf, *inputs: getattr(tf, f"sparse_segment_{combiner}")(*inputs, num_segments=count),
        rand(7, 11),
        ints(7, 9),
        np.array([1, 1, 1, 2, 5, 5, 6, 9, 9], np.int32),
        compiled=[name + "WithNumSegments" if count else name],
    )


@pytest.mark.parametrize(("last", "compiled"), [(3, ["SegmentMean"]), (10_000, [])])
def test_sorted_segments_however_many_are_empty(last, compiled):
    ids = np.array([0, 2, 2, last])
    check_op(lambda tf, x, ids: tf.segment_mean(x, ids), rand(4, 3), ids, compiled=compiled)


def test_segment_ids_out_of_order():
    check_error(lambda tf, x, ids: tf.segment_sum(x, ids), rand(4, 3), np.array([0, 2, 1, 2]))


@pytest.mark.parametrize("ids", [[5, 0, 7, 7, 2, 9, 1], [3, 6, 3]], ids=["spread", "one shard"])
def test_a_look_up_in_shards(ids):
    def build(tf, ids, *shards):
        owners = ids % 3
        rows = map(tf.gather, shards, tf.dynamic_partition(ids // 3, owners, 3))
        places = tf.dynamic_partition(tf.range(tf.size(ids)), owners, 3)
        return tf.dynamic_stitch(places, list(rows))

    arguments = (np.array(ids, np.int32), rand(4, 11), rand(3, 11), rand(3, 11))
    check_op(build, *arguments, compiled=["DynamicPartition", "DynamicStitch"])


def test_stitching_parts_into_fewer_rows_than_were_dealt():
    def build(tf, places, rows):
        parts = [tf.dynamic_partition(each, places % 2, 2) for each in (places, rows)]
        return tf.dynamic_stitch(*parts)

    places = np.array([0, 1, 2, 0], np.int32)
    check_op(build, places, rand(len(places), 3), order=0, compiled=[])


@pytest.mark.parametrize("adjoint", [False, True])
def test_a_sparse_matrix_times_a_dense_one(adjoint):
    def build(tf, indices, values, b):
        a = tf.SparseTensor(indices, values, [5, 6])
        return tf.sparse_tensor_dense_matmul(a, b, adjoint_a=adjoint, adjoint_b=adjoint)

    arguments = (ints(5, 9, 2, dtype=np.int64), rand(9), rand(11, 5) if adjoint else rand(6, 11))
    check_op(build, *arguments, compiled=["SparseTensorDenseMatMul"])


def test_stitching_with_gaps_and_repeats():
    def build(tf, a, b, x, y):
        return tf.dynamic_stitch([a, b], [x, y])

    places = np.array([[4, 0], [2, 4]], np.int32), np.array([1, 0, 3], np.int32)
    check_op(build, *places, rand(2, 2, 5), rand(3, 5), order=0, compiled=["DynamicStitch"])
    # TensorFlow leaves the rows in a gap unset, so only the NumPy kernel says what they hold.
    assert compare(functools.partial(build, tfmini), places[0] * 3, places[1], rand(2, 2), rand(3))
    check_error(build, places[0], -places[1], rand(2, 2), rand(3))


@pytest.mark.parametrize("shape", [(37,), (4, 5, 3)], ids=str)
@pytest.mark.parametrize("dtype", [bool, np.float32])
def test_where(shape, dtype):
    check_op(lambda tf, x: tf.where(x), ints(2, *shape).astype(dtype), order=0, compiled=["Where"])

import numpy as np
import pytest

import tfmini as tf
from tests.support.compiled import compare, kernel_count
from tests.support.differential import check_error, check_op, ints, rand, raw_op

SORTED_IDS = np.array([1, 1, 1, 2, 5, 5, 6, 9, 9], np.int32)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_sorted_extremes_and_products(dtype):
    def build(tf, x, ids):
        return [op(x, ids) for op in (tf.segment_min, tf.segment_max, tf.segment_prod)]

    compiled = ["SegmentMin", "SegmentMax", "SegmentProd"]
    check_op(build, (rand(9, 3) * 2).astype(dtype), SORTED_IDS, order=0, compiled=compiled)


def test_extremes_of_infinities():
    def build(x, ids):
        unsorted = tf.unsorted_segment_min, tf.unsorted_segment_max
        return tf.segment_min(x, ids), tf.segment_max(x, ids), [op(x, ids, 5) for op in unsorted]

    x = np.array([[np.inf, -np.inf, np.nan], [np.inf, -np.inf, 1], [2, 3, -np.inf]], np.float32)
    assert len(compare(build, x, np.array([0, 0, 2]))) == 1


def test_long_products_keep_their_digits():
    def build(x, ids):
        return tf.reduce_prod(x), tf.reduce_prod(x, 0), tf.unsorted_segment_prod(x, ids, 2)

    x, ids = np.full((400_000, 2), 1.000001, np.float32), np.arange(400_000) % 1000 // 999
    assert len(compare(build, x, ids, tolerance=2e-7)) == 1


@pytest.mark.parametrize("out_idx", ["int32", "int64"])
def test_unique_with_counts(out_idx):
    check_op(
        lambda tf, x: tuple(tf.unique_with_counts(x, out_idx)),
        ints(9, 40, low=-3),
        compiled=["UniqueWithCounts"],
    )


def test_bincount_drops_values_that_are_too_great():
    def build(tf, values, size, weights):
        both = (tf.zeros([0], tf.int64), weights)
        return [raw_op(tf, "Bincount", {"arr": values, "size": size, "weights": x}) for x in both]

    check_op(build, ints(9, 30), np.int32(7), rand(30), order=0, compiled=["Bincount"])
    check_error(build, np.array([1, -1], np.int32), np.int32(7), rand(2))


@pytest.mark.parametrize("name", ["Sum", "Mean", "SqrtN"])
def test_the_gradients_of_only_the_rows_that_were_used(name):
    op_type = f"SparseSegment{name}GradV2"

    def build(tf, g, indices, ids, rows):
        inputs = {"grad": g, "indices": indices, "segment_ids": ids, "dense_output_dim0": rows}
        return raw_op(tf, op_type, inputs)

    check_op(build, rand(10, 3), ints(7, 9), SORTED_IDS, np.int32(7), order=0, compiled=[op_type])


@pytest.mark.parametrize(
    ("row", "weigh"),
    [
        ((5,), lambda rows, w: rows * w[:, None]),
        ((2, 40), lambda rows, w: w[:, None, None] * rows),
        ((), lambda rows, w: rows * w),
    ],
    ids=["narrow", "wide", "scalars"],
)
def test_weighted_messages_are_summed_without_being_stored(row, weigh):
    def build(x, sources, weights, targets):
        return tf.unsorted_segment_sum(weigh(tf.gather(x, sources), weights), targets, 7)

    calls = compare(build, rand(6, *row), ints(6, 30), rand(30), ints(7, 30, low=-1))
    assert kernel_count(calls) == 1


@pytest.mark.parametrize("shape", [(4, 1), (4,), (1, 4), (4, 4), ()], ids=str)
def test_only_a_factor_for_each_row_is_a_weight(shape):
    def build(tf, x, sources, factors, targets):
        return tf.unsorted_segment_sum(tf.gather(x, sources) * factors, targets, 3)

    check_op(build, rand(6, 4), ints(6, 4), rand(*shape), ints(3, 4), order=0)


def test_a_bad_source_of_a_weighted_message():
    def build(tf, x, sources, weights):
        return tf.unsorted_segment_sum(tf.gather(x, sources) * weights[:, None], [0, -1], 3)

    check_error(build, rand(6, 4), np.array([0, 6]), rand(2), match="is not in")

import numpy as np
import pytest

from tests.support.differential import check_error, check_op, rand, raw_op

INDICES = np.array([[0, 1], [0, 5], [2, 0], [2, 2], [2, 3], [5, 4], [6, 1]])
SHAPE = np.array([8, 6])


def check_sparse(build, *more, indices=INDICES, **options):
    def of_parts(tf, indices, values, shape, *more):
        return build(tf, tf.SparseTensor(indices, values, shape), *more)

    check_op(of_parts, indices, rand(len(indices)), SHAPE, *more, **options)


def test_to_dense():
    check_sparse(
        lambda tf, x, default: tf.sparse_tensor_to_dense(x, default),
        rand(),
        compiled=["SparseToDense"],
    )


def test_to_dense_from_a_vector_of_positions_and_one_value():
    check_op(
        lambda tf, at, shape: tf.sparse_to_dense(at, shape, True, False, validate_indices=False),
        np.array([7, 0, 7, 3], np.int32),
        np.array([9], np.int32),
        compiled=["SparseToDense"],
    )


@pytest.mark.parametrize("positions", [[3, 1], [1, 1], [1, 9], [-1, 1]], ids=str)
def test_to_dense_checks_its_positions(positions):
    check_error(lambda tf, at: tf.sparse_to_dense(at, [9], 1.0), np.array(positions, np.int32))


def test_reshape():
    check_sparse(
        lambda tf, x, wanted: [tf.sparse_reshape(x, each) for each in (wanted, [-1], [3, -1, 2])],
        np.array([4, 12]),
        order=0,
        compiled=["SparseReshape"],
    )


@pytest.mark.parametrize("order", [range(7), [4, 6, 0, 2, 5, 3, 1]], ids=["sorted", "shuffled"])
def test_fill_empty_rows_and_its_gradient(order):
    check_sparse(
        lambda tf, x, default: tf.sparse_fill_empty_rows(x, default),
        rand(),
        indices=INDICES[order],
        compiled=["SparseFillEmptyRows"],
    )


def test_the_gradient_op_that_imported_graphs_have():
    def build(tf, places, g):
        inputs = {"reverse_index_map": places, "grad_values": g}
        return raw_op(tf, "SparseFillEmptyRowsGrad", inputs)

    check_op(build, np.array([4, 0, 1, 6]), rand(7), order=0, compiled=["SparseFillEmptyRowsGrad"])


def test_adding_a_dense_tensor():
    check_sparse(
        lambda tf, x, y: tf.sparse_add(x, y), rand(8, 6), compiled=["SparseTensorDenseAdd"]
    )


@pytest.mark.parametrize("keepdims", [False, True])
def test_sums(keepdims):
    check_sparse(
        lambda tf, x: [tf.sparse_reduce_sum(x, axes, keepdims) for axes in (0, -1, [0, 1])],
        compiled=["SparseReduceSum"],
    )

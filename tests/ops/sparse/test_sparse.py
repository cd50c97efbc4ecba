import numpy as np
import pytest

import tfmini as tf
from tests.support.differential import assert_same, check_op, rand, raw_op
from tests.support.runtime import open_session

PLACES = np.array([[0, 1], [0, 3], [2, 0], [2, 3]], np.int64)
OTHER_PLACES = [[0, 3], [1, 1], [2, 0], [2, 2]]


def check_sparse(build, *dense, count=4, **options):
    """`build` gets a 3 x 4 SparseTensor, in which row 1 and column 2 are empty."""

    def with_sparse(tf, indices, values, *rest):
        return build(tf, tf.SparseTensor(indices, values, [3, 4]), *rest)

    check_op(with_sparse, PLACES[:count], rand(count), *dense, **options)


@pytest.mark.parametrize("count", [4, 0])
def test_structure(count):
    def build(tf, x):
        return [
            *(tf.sparse.to_dense(x), tf.sparse.to_dense(x, 7.0), tf.sparse.transpose(x)),
            *(tf.sparse.reshape(x, [2, -1, 2]), tf.sparse.expand_dims(x, 1)),
            *(tf.sparse.slice(x, [0, 1], [9, 2]), tf.sparse.retain(x, x.values > 0)),
            *(tf.sparse.fill_empty_rows(x, 5.0), tf.sparse.reset_shape(x, [5, 5])),
            *(tf.sparse.reset_shape(x), tf.sparse.from_dense(tf.sparse.to_dense(x))),
            *(tf.shape(x), tf.size(x), tf.rank(x), tf.sparse.eye(2, 3)),
        ]

    check_sparse(build, count=count)


def test_ops_that_have_no_gradient_in_tensorflow():
    def build(tf, x):
        other = tf.SparseTensor(OTHER_PLACES, -x.values, [3, 4])
        ids = x.with_values([3, 1, 0, 4])
        return [
            tf.sparse_concat(1, [x, other]),
            tf.sparse_concat(0, [x, tf.sparse.transpose(x)], expand_nonconcat_dim=True),
            tf.sparse_split(sp_input=x, num_split=3, axis=1),
            *(tf.sparse.maximum(x, other), tf.sparse.minimum(x, other)),
            *(tf.sparse_reduce_max(x, 1), tf.sparse_reduce_max_sparse(x, 0, keepdims=True)),
            *(tf.sparse_reduce_sum_sparse(x, 1), tf.sparse_add(x, other, threshold=0.8)),
            *(tf.sparse_merge(ids, x, 5), tf.sparse_to_indicator(ids, 5)),
            tf.sparse_to_dense([1, 3], [5], 1.0, -1.0),
            tf.sparse.to_dense(x.with_values(["a", "b", "c", "d"])),
            tf.sparse_mask(tf.IndexedSlices(x.values, tf.constant([7, 2, 5, 1])), [2, 1]).values,
        ]

    check_sparse(build, order=0)


def test_arithmetic():
    def build(tf, x, dense):
        other = tf.SparseTensor(OTHER_PLACES, dense[0], [3, 4])
        return [
            *(tf.sparse.add(x, other), tf.sparse.add(x, dense), tf.sparse.add(dense, x)),
            *(x * dense, x * dense[:, :1], x / dense[0], tf.sparse.softmax(x)),
            *(tf.sparse_reduce_sum(x), tf.sparse_reduce_sum(x, -1, keepdims=True)),
            tf.sparse_tensor_dense_matmul(x, dense, adjoint_a=True),
            tf.sparse_tensor_dense_matmul(x, dense, adjoint_b=True),
            tf.sparse_tensor_dense_matmul(x, tf.transpose(dense)),
            tf.sparse_tensor_dense_matmul(dense, x, adjoint_a=True),
        ]

    check_sparse(build, rand(3, 4, low=0.5))


SPARSE_AND_DENSE = {
    "concat": (
        lambda x: tf.sparse.to_dense(tf.sparse.concat(1, [x, x * 2])),
        lambda x: tf.concat([x, x * 2], 1),
    ),
    "split": (
        lambda x: tf.sparse.to_dense(tf.sparse.split(sp_input=x, num_split=2, axis=1)[1]),
        lambda x: x[:, 2:],
    ),
    "max": (lambda x: tf.sparse.reduce_max(x, 1), lambda x: tf.reduce_max(x, 1)),
    "sum": (
        lambda x: tf.sparse.to_dense(tf.sparse.reduce_sum_sparse(x, 0)),
        lambda x: tf.reduce_sum(x, 0),
    ),
    "add": (lambda x: tf.sparse.to_dense(tf.sparse.add(x, x * 2)), lambda x: x * 3),
    "segments": (
        lambda x: tf.sparse_segment_mean(x.values, [0, 2, 2], [0, 0, 1], sparse_gradient=True),
        lambda x: tf.stack([(x[0, 1] + x[2, 0]) / 2, x[2, 0]]),
    ),
}


@pytest.mark.parametrize("name", SPARSE_AND_DENSE)
def test_gradients_that_tensorflow_lacks_equal_the_dense_ones(name):
    def derivatives(y):
        (first,) = tf.gradients(y**3, values)
        (second,) = tf.gradients(tf.square(first), values)
        return [tf.convert_to_tensor(each) for each in (y, first, second)]

    values = tf.constant([1.0, 2.0, 4.0, 3.0])
    x = tf.SparseTensor(PLACES, values, [3, 4])
    sparse, dense = SPARSE_AND_DENSE[name]
    with tf.Session() as session:
        got, want = session.run([derivatives(sparse(x)), derivatives(dense(tf.sparse.to_dense(x)))])
    for pair in zip(got, want):
        assert_same(*pair)


def test_edit_distance():
    def sequences(tf, texts):
        places = [[row, at] for row, text in enumerate(texts) for at in range(len(text))]
        return tf.SparseTensor(places, list("".join(texts)), [len(texts), 8])

    def build(tf):
        guesses = sequences(tf, ["kitten", "", "abc", "", "flaw", "same"])
        truths = sequences(tf, ["sitting", "ab", "", "", "lawn", "same", "x"])
        return tf.edit_distance(guesses, truths), tf.edit_distance(guesses, truths, False)

    check_op(build, order=0)


def test_a_sparse_tensor_is_fed_sent_between_tasks_and_fetched():
    with tf.device("/job:worker/task:0"):
        x = tf.sparse_placeholder(tf.float32, [None, 4], "x")
    with tf.device("/job:ps/task:0"):
        y = tf.sparse.reorder(x * 2)
    assert (x.shape.as_list(), y.shape.as_list(), x.values.name) == (
        [None, 4],
        [None, 4],
        "x/values:0",
    )
    with open_session(on_cluster=True) as session:
        value = y.eval({x: tf.SparseTensorValue([[2, 0], [0, 1]], [1, 2], [3, 4])})
        empty = session.run(y, {x: ([], [], [3, 4])})
        with pytest.raises(ValueError, match=r"\[\?, 4\] and \[3, 5\]"):
            session.run(y, {x: ([], [], [3, 5])})
        with pytest.raises(TypeError, match="indices, values, dense_shape"):
            session.run(y, {x: np.zeros((3, 4))})
    assert isinstance(value, tf.SparseTensorValue)
    assert [each.tolist() for each in value] == [[[0, 1], [2, 0]], [4, 2], [3, 4]]
    assert empty.indices.shape == (0, 2)


@pytest.mark.parametrize(
    ("indices", "message"), [([[1], [0]], "out of order.*sparse_reorder"), ([[1], [1]], "repeated")]
)
def test_to_dense_refuses_disorder(indices, message):
    dense = tf.sparse.to_dense(tf.SparseTensor(indices, [1, 2], [2]))
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError, match=message):
        session.run(dense)


def test_misuse_is_refused_when_built():
    with pytest.raises(ValueError, match="numbers of indices and values"):
        tf.SparseTensor(PLACES, [1.0], [3, 4])
    with pytest.raises(TypeError, match=r"tf\.sparse\.to_dense"):
        tf.reshape(tf.sparse.eye(2), [4])


def test_the_gradient_ops_that_tensorflows_client_builds():
    def build(tf, g):
        indices, start = np.int64([[0, 1], [1, 1], [1, 3], [3, 2]]), np.int64([1, 1])
        sliced = {"backprop_val_grad": g[:2], "input_indices": indices, "input_start": start}
        sliced["output_indices"] = np.int64([[0, 0], [2, 1]])
        filled = {"reverse_index_map": np.int64([3, 0]), "grad_values": g}
        return raw_op(tf, "SparseSliceGrad", sliced), raw_op(tf, "SparseFillEmptyRowsGrad", filled)

    check_op(build, rand(5), order=0)


def test_a_placeholders_shape_may_be_a_tensor():
    rows = tf.placeholder(tf.int32, [])
    fixed = tf.sparse_placeholder(tf.float32, tf.constant((2, 3), tf.int64))
    open_ = tf.sparse_placeholder(tf.float32, tf.stack([rows, 3]))
    assert (fixed.shape.as_list(), open_.shape.as_list()) == ([2, 3], [None, 3])
    feeds = {fixed: ([[1, 2]], [5], [2, 3]), open_.indices: [[0, 0]], open_.values: [7], rows: 2}
    total = tf.sparse_tensor_to_dense(fixed) + tf.sparse_tensor_to_dense(open_)
    assert tf.Session().run(total, feeds).tolist() == [[7, 0, 0], [0, 0, 5]]

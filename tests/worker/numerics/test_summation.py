"""Every op that adds many values keeps its digits, in every layout and type, cold or compiled.

The terms are all alike, which is the worst case: their rounding errors never cancel.
"""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tfmini as tf
from tests.support.compiled import native_calls
from tests.support.differential import ints, rand
from tests.support.runtime import open_session
from tfmini_ps.accumulators import DenseAccumulator, SparseAccumulator
from tfmini_worker.kernels.combining import combine_rows
from tfmini_worker.numerics import summation

N = 600_003  # odd, so that every way of cutting it leaves a rest
TOLERANCES = {2: 2e-3, 4: 2e-5, 8: 5e-13}  # by the bytes in a float
FLOATS = ("float16", "float32", "float64")
PATHS = [(dtype, False) for dtype in (*FLOATS, "complex64", "complex128")]
PATHS += [("float32", True), ("float64", True)]


def assert_accurate(got, want, dtype):
    limits = np.finfo(dtype)
    assert np.finfo(got.dtype).dtype == limits.dtype
    want = np.broadcast_to(want, got.shape)
    np.testing.assert_allclose(
        got, want, TOLERANCES[limits.dtype.itemsize], limits.smallest_subnormal
    )


def zero_ids(*shape):
    return tf.zeros(shape, tf.int32)


def first_row(x):
    """The vector `x` as the only row of a sparse matrix."""
    columns = np.arange(N)
    return tf.SparseTensor(np.stack([0 * columns, columns], 1), x, [1, N])


def gradient(function, shape, g):
    """Of `function` in a tensor of ones, given the gradient of its result."""
    x = tf.ones(shape, g.dtype) + 0 * tf.reshape(g, [-1])[0]
    return tf.gradients(function(x), x, g)[0]


def scattered(update, x, indices, rows=3):
    table = tf.Variable(tf.zeros([rows, *x.shape[1:]], x.dtype))
    return tf.identity(update(table, indices, x))[0]


def ones(x, *shape):
    return tf.ones(shape, x.dtype)


def image_filter_gradient(convolve, g, channels):
    images = ones(g, *g.shape[:-1], channels)
    return gradient(lambda w: convolve(images, w, [1] * 4, "SAME"), [1, 1, channels, 1], g)


# Each is the shape of `x`, and a function whose every result adds up N of the elements.
SUMS = {
    "sum": ([N], tf.reduce_sum),
    "sum down": ([N, 3], lambda x: tf.reduce_sum(x, 0)),
    "sum of a transpose": ([N, 3], lambda x: tf.reduce_sum(tf.transpose(x), 1)),
    "sum of a slice": ([3, N // 3, 4], lambda x: tf.reduce_sum(x[:, ::-1, ::2], [0, 1])),
    "sum around an axis": ([N // 3, 2, 3], lambda x: tf.reduce_sum(x, [0, 2])),
    "sum of a broadcast": ([3], lambda x: tf.reduce_sum(tf.broadcast_to(x, [N, 3]), 0)),
    "cumsum": ([N, 2], lambda x: tf.cumsum(x)[-1]),
    "cumsum backwards": ([2, N + 1], lambda x: tf.cumsum(x, 1, True, True)[:, 0]),
    "bias gradient": ([N, 2], lambda g: gradient(lambda b: tf.nn.bias_add(g, b), [2], g)),
    "broadcast gradient": ([N, 2], lambda g: gradient(lambda b: g + b, [2], g)),
    "tile gradient": ([N, 2], lambda g: gradient(lambda b: tf.tile(b, [N, 1]), [1, 2], g)),
    "segment sum": ([N, 2], lambda x: tf.segment_sum(x, zero_ids(N))),
    "unsorted segment sum": ([N], lambda x: tf.unsorted_segment_sum(x, zero_ids(N), 2 * N)[0]),
    "scatter_nd": ([N, 2], lambda x: tf.scatter_nd(zero_ids(N, 1), x, [1, 2])),
    "scatter_add": ([N, 2], lambda x: scattered(tf.scatter_add, x, zero_ids(N))),
    "scatter_sub": ([N], lambda x: -scattered(tf.scatter_sub, x, zero_ids(N), rows=2 * N)),
    "scatter_nd_add": ([N], lambda x: scattered(tf.scatter_nd_add, x, zero_ids(N, 1))),
    "sparse sum": ([N], lambda x: tf.sparse_reduce_sum(first_row(x), 1)),
    "sparse product": ([N], lambda x: tf.sparse.sparse_dense_matmul(first_row(x), ones(x, N, 2))),
    "einsum of one": ([N, 2], lambda x: tf.einsum("ij->j", x)),
    "einsum of two": ([N, 2], lambda x: tf.einsum("ij,ij->j", x, ones(x, N, 2))),
    "dot product": ([1, N], lambda x: x @ ones(x, N, 1)),
    "row by matrix": ([N, 3], lambda x: ones(x, 1, N) @ x),
    "thin product": ([2, N], lambda x: tf.matmul(x, ones(x, 3, N), transpose_b=True)),
    "weight gradient": ([N, 5], lambda x: tf.matmul(x, ones(x, N, 6), transpose_a=True)),
    "batch of products": ([2, 2, N], lambda x: x @ ones(x, N, 2)),
}
REAL_SUMS = {
    "sparse segment sum": ([1, 2], lambda x: tf.sparse_segment_sum(x, zero_ids(N), zero_ids(N))),
    "filter gradient": ([N // 3, 3, 1, 1], lambda g: image_filter_gradient(tf.nn.conv2d, g, 2)),
    **{
        f"depthwise filter gradient {shape}": (
            shape,
            lambda g: image_filter_gradient(tf.nn.depthwise_conv2d, g, 1),
        )
        for shape in ([N // 3, 3, 1, 1], [1, 9, N // 9, 1])
    },
    "deep convolution": (
        [1, 3, 3, N // 9],
        lambda x: tf.nn.conv2d(x, ones(x, 3, 3, N // 9, 1), 1, "VALID"),
    ),
}
# Each is the shape of `x`, a function, and its value where every element of `x` is `c`.
STATISTICS = {
    "mean": ([N, 3], lambda x: tf.reduce_mean(x, 0), lambda c: c),
    "mean of wide rows": ([20_001, 512], lambda x: tf.reduce_mean(x, 0), lambda c: c),
    "mean's gradient": (
        [N],
        lambda x: tf.gradients(tf.reduce_mean(x), x, x[0] * 2**10)[0],
        lambda c: c * 2**10 / N,
    ),
    "max's gradient": (
        [N],
        lambda x: tf.gradients(tf.reduce_max(x), x, x[0] * 2**10)[0],
        lambda c: c * 2**10 / N,
    ),
    "moments": ([N, 2], lambda x: tf.nn.moments(tf.concat([x, -x], 0), [0])[1], lambda c: c * c),
    "weighted moments": ([N, 2], lambda x: tf.nn.weighted_moments(x, [0], 1)[0], lambda c: c),
    "deviation": (
        [N, 2],
        lambda x: tf.math.reduce_std(tf.concat([x, -x], 0) * 512, 0),
        lambda c: 512 * c,
    ),
    "norm": ([N, 2], lambda x: tf.norm(x, axis=0), lambda c: c * N**0.5),
    "3-norm": ([N, 2], lambda x: tf.norm(x, 3, 0), lambda c: c * N ** (1 / 3)),
    "euclidean norm": ([N, 2], lambda x: tf.math.reduce_euclidean_norm(x, 0), lambda c: c * N**0.5),
    "global norm": ([N], lambda x: tf.global_norm([x, x]), lambda c: c * (2 * N) ** 0.5),
    "clip_by_norm": ([N], lambda x: tf.clip_by_norm(x, 2), lambda c: 2 / N**0.5),
    "l2_normalize": ([N, 2], lambda x: tf.nn.l2_normalize(x, 0), lambda c: N**-0.5),
    "l2_loss": ([N, 2], lambda x: tf.nn.l2_loss(tf.transpose(x) / 8), lambda c: N * c * c / 64),
    "logsumexp": ([N, 2], lambda x: tf.reduce_logsumexp(x, 0), lambda c: c + np.log(N)),
    "running logsumexp": (
        [N],
        lambda x: tf.math.cumulative_logsumexp(x)[-1],
        lambda c: c + np.log(N),
    ),
    "softmax": (
        [N, 2],
        lambda x: tf.nn.softmax(tf.pad(-x, [[1, 0], [0, 0]]), 0)[0],
        lambda c: 1 / (1 + N * np.exp(-c)),
    ),
    "log_softmax": ([2, N], lambda x: tf.nn.log_softmax(x), lambda c: -np.log(N)),
    "cross-entropy": (
        [2, N],
        lambda x: tf.nn.softmax_cross_entropy_with_logits_v2(x / 2**10, x),
        lambda c: N * c / 2**10 * np.log(N),
    ),
    "segment mean": ([N, 2], lambda x: tf.segment_mean(x, zero_ids(N)), lambda c: c),
    "unsorted mean": ([N], lambda x: tf.unsorted_segment_mean(x, zero_ids(N), 1), lambda c: c),
    "sparse sqrt_n": (
        [1, 2],
        lambda x: tf.sparse_segment_sqrt_n(x, zero_ids(N), zero_ids(N)),
        lambda c: c * N**0.5,
    ),
    "global pool": ([1, 700, 700, 2], lambda x: tf.nn.avg_pool(x, 700, 1, "VALID"), lambda c: c),
    "wide pool": ([1, 90, 90, 1], lambda x: tf.nn.avg_pool(x, 80, 1, "SAME"), lambda c: c),
    "wide pool's gradient": (
        [1, 60, 60, 1],
        lambda g: gradient(lambda x: tf.nn.avg_pool(x, 60, 1, "VALID"), [1, 119, 119, 1], g)[
            0, 59, 59
        ],
        lambda c: c,
    ),
    "wide depthwise": (
        [1, 70, 70, 2],
        lambda x: tf.nn.depthwise_conv2d(x, ones(x, 70, 70, 2, 1), [1] * 4, "VALID"),
        lambda c: 4900 * c,
    ),
    "add_n": ([2], lambda x: tf.add_n([x] * 5000), lambda c: 5000 * c),
}
NEVER_COMPILED = (
    "sparse sum",
    "deep convolution",
    "global pool",
    "wide pool",
    "wide depthwise",
)


def run(name, shape, build, term, jit):
    x = tf.placeholder(term.dtype, shape)
    y = build(x)
    with open_session(jit=jit) as session:
        session.run(tf.global_variables_initializer())
        with native_calls() as calls:
            result = session.run(y, {x: np.full(shape, term)})
    assert calls or not jit or name in NEVER_COMPILED
    return result


@pytest.mark.parametrize(
    ("name", "dtype", "jit"),
    [(name, *path) for name in SUMS for path in PATHS]
    + [(name, *path) for name in REAL_SUMS for path in PATHS if path[0] in FLOATS],
)
def test_a_long_sum(name, dtype, jit):
    term = np.array(0.07 if dtype in FLOATS else 0.07 - 0.03j, dtype)
    got = run(name, *{**SUMS, **REAL_SUMS}[name], term, jit)
    assert_accurate(got, N * term.item(), dtype)


@pytest.mark.parametrize(("dtype", "jit"), [path for path in PATHS if path[0] in FLOATS])
@pytest.mark.parametrize("name", STATISTICS)
def test_a_statistic_of_many_values(name, dtype, jit):
    shape, build, value = STATISTICS[name]
    term = np.array(0.7, dtype)
    assert_accurate(run(name, shape, build, term, jit), value(term.item()), dtype)


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize(
    "build",
    [
        lambda x: tf.reduce_prod(x, 0),
        lambda x: tf.cumprod(x)[-1],
        lambda x: tf.unsorted_segment_prod(x, zero_ids(N), 1),
        lambda x: tf.segment_prod(x, zero_ids(N)) * 2 / 2,
        lambda x: tf.identity(tf.scatter_mul(tf.Variable([[1.0, 1.0]]), zero_ids(N), x)),
    ],
)
def test_a_long_product(build, jit):
    factor = np.array(1.000001, np.float32)
    assert_accurate(run("", [N, 2], build, factor, jit), factor.item() ** N, np.float32)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_full_bin(dtype):
    term = np.array(0.07, dtype)
    got = run("", [N], lambda x: tf.bincount(zero_ids(N), x), term, jit=False)
    assert_accurate(got, N * term.item(), dtype)


@pytest.mark.parametrize("jit", [False, True])
def test_the_statistics_of_a_fused_batch_norm(jit):
    def build(x):
        return tf.stack(tf.nn.fused_batch_norm(tf.concat([x, 3 * x], 0), [1.0], [0.0])[1:])

    got = run("", [N, 2, 1, 1], build, np.array(0.7, np.float32), jit)
    assert_accurate(got, [[1.4], [0.49]], np.float32)


@pytest.mark.parametrize("jit", [False, True])
def test_rows_with_few_terms_and_many_get_their_own_and_infinities_survive(jit):
    ids = np.concatenate(
        [ints(3, 4000), ints(500, 1000), np.full(summation.BLOCK_TERMS, 500)], dtype="i"
    )
    rows = rand(len(ids), 70)
    rows[5, 0] = np.inf
    want = np.zeros((501, 70))
    np.add.at(want, ids, rows.astype(float))
    x, where, table = (
        tf.placeholder("float32"),
        tf.placeholder("int32"),
        tf.Variable(np.zeros((501, 70), "f")),
    )
    x.set_shape([None, 70])
    sums = [tf.unsorted_segment_sum(x, where, 501), tf.scatter_add(table, where, x)]
    with open_session(jit=jit) as session:
        session.run(table.initializer)
        for got in session.run(sums, {x: rows, where: ids}):
            np.testing.assert_allclose(got, want, atol=1e-4)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.data(), st.lists(st.sampled_from([0, 1, 2, 7, 33, 263]), max_size=3))
def test_every_element_counts_once_in_any_layout(data, shape):
    assume(np.prod(shape) < 3e6)
    order = data.draw(st.permutations(range(len(shape))))
    steps = [slice(None, None, data.draw(st.sampled_from([1, -1, 2]))) for _ in shape]
    axes = tuple(axis for axis in range(len(shape)) if data.draw(st.booleans()))
    whole = ints(8, *shape).transpose(order)
    got = summation.total(whole.astype(np.float32)[*steps, ...], axes)
    np.testing.assert_array_equal(got, whole[*steps, ...].sum(axes, keepdims=True))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("height", [4, 100_000])
def test_updates_of_busy_rows_add_to_what_was_there(dtype, height):
    rows, updates = ints(3, 30_000) + 1, ints(2, 30_000, 2, low=-1)
    want = ints(9, height, 2)
    table = want.astype(dtype)
    np.subtract.at(want, rows, updates)
    combine_rows(np.subtract, table, rows, updates.astype(dtype))
    np.testing.assert_array_equal(table, want.astype(dtype))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_an_accumulator_of_many_gradients(dtype, is_sparse):
    term, count = np.full((1, 2), 70.7, dtype), 20_000
    accumulator = (SparseAccumulator if is_sparse else DenseAccumulator)(None, averages=True)
    for _ in range(count):
        accumulator.add(0, *((np.array([3]), term, None) if is_sparse else (term,)))
    assert_accurate(accumulator.take()[is_sparse], term, dtype)

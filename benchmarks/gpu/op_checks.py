"""The table of ops. Each row runs on the GPU and on the CPU, with the gradient of each result.

A row has several ops of a family, since every row costs XLA a compilation.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import DTypeLike

import tfmini as tf
from benchmarks.gpu.devices import (
    Check,
    assert_close,
    assert_ran_on_gpu,
    graph_on_gpu,
    open_cpu,
    open_gpu,
    read_variables,
    run_traced,
)
from tfmini_core.dtypes import Array

Build = Callable[
    ..., object
]  # takes a placeholder for each array; returns a nest of tensors and ops

STEPS = 3  # for updates and random numbers, and since a first run may take another path
CHECKS: dict[str, Check] = {}
_rng = np.random.default_rng(0)


def rand(*shape: int, low: float = -2.0, high: float = 2.0, dtype: DTypeLike = np.float32) -> Array:
    return _rng.uniform(low, high, shape).astype(dtype)


def ints(below: int, *shape: int, low: int = 0, dtype: DTypeLike = np.int32) -> Array:
    return _rng.integers(low, below, shape).astype(dtype)


def row(
    name: str, build: Build, *arrays: Array, gradients: bool = True, cpu_may_run: Sequence[str] = ()
) -> None:
    CHECKS[f"op/{name}"] = functools.partial(compare, build, arrays, gradients, cpu_may_run)


def compare(
    build: Build, arrays: Sequence[Array], gradients: bool, cpu_may_run: Sequence[str]
) -> str:
    with graph_on_gpu():
        feeds = {tf.placeholder(array.dtype, array.shape): array for array in arrays}
        built = tf.nest.flatten(build(*feeds))
        targets = [each for each in built if isinstance(each, tf.Operation)]
        results = [tf.convert_to_tensor(each) for each in built if each not in targets]
        fetches = {x.name: x for x in results}
        if gradients:
            fetches |= _gradients(results, [*feeds, *tf.trainable_variables()])
        with open_gpu() as gpu, open_cpu() as cpu:
            for session in (gpu, cpu):
                session.run(tf.global_variables_initializer())
            for step in range(STEPS):
                (got, _), on_gpu = run_traced(gpu, (fetches, targets), feeds)
                (want, _), reference = run_traced(cpu, (fetches, targets), feeds)
                assert not any(reference.values()), "the reference ran on the GPU"
                got, want = got | read_variables(gpu), want | read_variables(cpu)
                for name in want:
                    assert_close(got[name], want[name], f"{name} in step {step}")
                note = assert_ran_on_gpu(on_gpu, results, but=cpu_may_run)
    return note


def _gradients(
    results: list[tf.Tensor], sources: list[tf.Tensor | tf.Variable]
) -> dict[str, tf.Tensor]:
    sources, found = [x for x in sources if x.dtype.is_floating], {}
    for y in results:
        if y.dtype.is_floating and sources:
            # Unequal weights, so that a gradient that lands in the wrong place shows.
            counts = tf.reshape(tf.range(tf.size(y)), tf.shape(y))
            weights = tf.cast(counts * 7 % 11 + 1, y.dtype) / 8
            for x, gradient in zip(sources, tf.gradients(y, sources, weights)):
                if gradient is not None:
                    found[f"the gradient of {y.name} in {x.name}"] = tf.convert_to_tensor(gradient)
    return found


def each(*functions: Build) -> Build:
    return lambda *args: [function(*args) for function in functions]


def along(axes: Sequence[int | list[int] | None], *functions: Build) -> Build:
    return lambda x: [function(x, axis) for function in functions for axis in axes]


nn = tf.nn
MATRIX, CUBE, IMAGES = rand(6, 9), rand(4, 5, 6), rand(2, 9, 8, 4)
POSITIVE, HALVES = rand(6, 9, low=0.2), rand(6, 16, dtype=np.float16)
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 0.5, 1.5, 2.5, -1.5, 100, -100], np.float32)

# Elementwise
row("arithmetic", each(tf.add, tf.subtract, tf.multiply, tf.divide), rand(6, 1), POSITIVE)
row("binary", each(tf.maximum, tf.minimum, tf.squared_difference, tf.atan2), MATRIX, rand(9))
row("powers", each(tf.pow, tf.math.xlogy, tf.div_no_nan), POSITIVE, rand(9, low=0.5))
row("signs", each(tf.negative, tf.abs, tf.sign, tf.square, tf.floor, tf.ceil, tf.round), MATRIX)
row("roots", each(tf.sqrt, tf.rsqrt, tf.reciprocal, tf.log, tf.log1p), POSITIVE)
row("exponentials", each(tf.exp, tf.expm1, tf.sinh, tf.cosh, tf.tanh, tf.sigmoid, tf.erf), MATRIX)
row("trigonometry", each(tf.sin, tf.cos, tf.atan), MATRIX)
row("activations", each(nn.relu, nn.relu6, nn.leaky_relu, nn.elu, nn.selu, nn.softplus), MATRIX * 4)
row("comparisons", each(tf.equal, tf.less, tf.greater_equal), ints(3, 6, 9), ints(3, 9))
row("selection", lambda x, y: [tf.where(x > y, x, y), tf.clip_by_value(x, -1, 1)], MATRIX, POSITIVE)
row("integers", each(tf.floordiv, tf.floormod, tf.truncatediv), ints(9, 8, low=-9), 1 + ints(4, 8))
row("int64", each(tf.add, tf.multiply, tf.bitwise.bitwise_xor), *ints(2**40, 2, 9, dtype=np.int64))
row("casts", lambda x: [tf.cast(x, to) for to in (tf.int32, tf.int64, tf.bool, tf.float64)], MATRIX)
row("float64", lambda x: tf.tanh(tf.matmul(x, x)), rand(8, 8, dtype=np.float64))
row(
    "nan_and_infinity",
    each(tf.is_nan, tf.is_finite, tf.round, tf.tanh, tf.sigmoid, tf.square, tf.reduce_sum),
    SPECIAL,
    gradients=False,
)

# Reductions
row("sums", along([None, 1, [0, 2]], tf.reduce_sum, tf.reduce_mean), CUBE)
row("extremes", along([0, 2], tf.reduce_max, tf.reduce_min, tf.argmax, tf.argmin), CUBE)
row("ties", along([1], tf.reduce_max, tf.argmax), ints(3, 6, 9).astype(np.float32))
row("long_sums", along([None, 0], tf.reduce_mean), rand(100_000, 3, low=1))
row("running", along([1], tf.cumsum, tf.reduce_prod, tf.reduce_logsumexp), POSITIVE)
row("logic", along([1], tf.reduce_all, tf.reduce_any), rand(9, 2) > 0)
row("softmax", each(nn.softmax, nn.log_softmax, nn.l2_loss, lambda x: nn.moments(x, [0])), MATRIX)
row("top_k", lambda x: list(nn.top_k(x, 3)), MATRIX)
row(
    "cross_entropy",
    lambda x, labels: [
        nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=x),
        nn.softmax_cross_entropy_with_logits_v2(tf.one_hot(labels, 9), x),
        nn.sigmoid_cross_entropy_with_logits(labels=tf.one_hot(labels, 9), logits=x),
    ],
    MATRIX,
    ints(9, 6),
)

# Shapes and indices
row("transposes", lambda x: [tf.reshape(tf.transpose(x, [2, 0, 1]), [-1, 4]), x[:, None]], CUBE)
row("slices", lambda x: [x[1:, ::2, -1], x[::-1, 2], tf.slice(x, [1, 1, 2], [2, -1, 3])], CUBE)
row("joins", lambda x: [tf.concat([x, -x], 1), tf.stack([x, -x], 2), tf.split(x, 2, 2)], CUBE)
row("copies", lambda x: [tf.tile(x, [2, 3]), tf.reverse(x, [1]), tf.roll(x, 2, 1)], MATRIX)
row("pads", lambda x: [tf.pad(x, [[1, 2], [0, 3]], m) for m in ("CONSTANT", "REFLECT")], MATRIX)
row("bands", lambda x: [tf.matrix_band_part(x, 1, 0), tf.matrix_diag_part(x)], CUBE)
row(
    "sequences",
    lambda x, n: [tf.reverse_sequence(x, n, 1), tf.sequence_mask(n, 5)],
    CUBE,
    ints(6, 4),
)
row("gather", lambda x, i: [tf.gather(x, i), tf.gather(x, i, axis=1)], MATRIX, ints(6, 3, 4))
row("gather_nd", tf.gather_nd, CUBE, ints(4, 7, 2))
row("scatter_nd", lambda i, x: tf.scatter_nd(i, x, [4, 9]), ints(4, 6, 1), MATRIX)
row(
    "segments",
    lambda x, i: [tf.unsorted_segment_sum(x, i, 4), tf.unsorted_segment_max(x, i, 4)],
    MATRIX,
    np.array([3, 0, 1, 3, 2, 0], np.int32),
)
row("empty", lambda x, y: tf.reduce_sum(tf.matmul(x, y), 0), rand(0, 6), MATRIX)

# Products and images. The large ones are large enough for tensor cores, where TF32 would show.
row("matmul", lambda x, y: tf.matmul(x, y, transpose_b=True), rand(7, 9), MATRIX)
row("matmul_in_full_float32", tf.matmul, rand(256, 512), rand(512, 128))
row(
    "batch_matmul",
    each(tf.matmul, functools.partial(tf.einsum, "bij,bjk->ki")),
    CUBE,
    rand(4, 6, 3),
)
row("conv2d", lambda x, w: nn.conv2d(x, w, [1, 2, 2, 1], "SAME"), IMAGES, rand(3, 3, 4, 5))
row(
    "conv2d_in_full_float32",
    lambda x, w: nn.conv2d(x, w, [1, 1, 1, 1], "VALID"),
    rand(4, 12, 12, 32),
    rand(3, 3, 32, 64),
)
row("conv2d_dilated", lambda x, w: nn.atrous_conv2d(x, w, 2, "SAME"), IMAGES, rand(3, 3, 4, 5))
row(
    "conv2d_transpose",
    lambda x, w: nn.conv2d_transpose(x, w, [2, 18, 16, 3], [1, 2, 2, 1]),
    IMAGES,
    rand(3, 3, 3, 4),
)
row("depthwise", lambda x, w: nn.depthwise_conv2d(x, w, [1] * 4, "SAME"), IMAGES, rand(3, 3, 4, 2))
row("conv1d", lambda x, w: nn.conv1d(x, w, 1, "SAME"), CUBE, rand(3, 6, 2))
row("max_pool", lambda x: [nn.max_pool(x, 3, 2, "SAME"), nn.max_pool(x, 2, 2, "VALID")], IMAGES)
row("max_pool_ties", lambda x: nn.max_pool(x, 3, 2, "SAME"), ints(2, 2, 9, 8, 4).astype(np.float32))
row("avg_pool", lambda x: [nn.avg_pool(x, 3, 2, "SAME"), nn.avg_pool(x, 2, 1, "VALID")], IMAGES)
row("batch_norm", lambda *args: nn.fused_batch_norm(*args)[0], IMAGES, rand(4), rand(4))
row("lrn", lambda x: nn.lrn(x, 2), IMAGES)
row("resize", along([[13, 5]], tf.image.resize_bilinear, tf.image.resize_nearest_neighbor), IMAGES)

# float16
row("float16", each(tf.tanh, tf.square, nn.relu, nn.softmax, tf.reduce_sum), HALVES)
row("float16_matmul", tf.matmul, HALVES, rand(16, 8, dtype=np.float16))
row(
    "float16_conv2d",
    lambda x, w: nn.max_pool(x, 2, 2, "SAME")[..., :1] + nn.conv2d(x, w, [1, 2, 2, 1], "SAME"),
    IMAGES.astype(np.float16),
    rand(3, 3, 4, 8, dtype=np.float16),
)
row("float16_long_sum", tf.reduce_sum, rand(5000, low=0.5, high=1, dtype=np.float16))

# Random numbers, which are the CPU's for the same seed
row("random_uniform", lambda x: x + tf.random_uniform([6, 9]), MATRIX)
row("random_integers", lambda i: i + tf.random_uniform([50], 0, 1000, tf.int32), ints(9, 50))
row("random_normal", lambda x: x + tf.random_normal([6, 9]), MATRIX)
row("dropout", lambda x: nn.dropout(x, rate=0.4), CUBE)
row("multinomial", lambda x: tf.multinomial(x, 5), MATRIX)

# Sizes that depend on data, which may go to the CPU and back
row(
    "boolean_mask",
    lambda x: tf.tanh(tf.reduce_sum(tf.boolean_mask(tf.square(x), x[:, 0] > 0), 0)),
    MATRIX,
    gradients=False,
    cpu_may_run=["GatherV2", "Sum", "Tanh"],
)


# Loops and branches
def _rnn(cell: Callable[[int], tf.nn.rnn_cell.RNNCell], x: tf.Tensor, lengths: tf.Tensor) -> object:
    return nn.dynamic_rnn(cell(8), x, lengths, dtype=tf.float32)


def _loop(x: tf.Tensor, rounds: tf.Tensor) -> tf.Tensor:
    _, y = tf.while_loop(lambda i, h: i < rounds, lambda i, h: (i + 1, tf.sin(h) + x), (0, x))
    return tf.convert_to_tensor(y)


def _nested_loops(x: tf.Tensor) -> object:
    return tf.while_loop(lambda i, h: i < 3, lambda i, h: (i + 1, _loop(h, i) / 2), (0, x))[1]


def _until_large(x: tf.Tensor) -> object:
    return tf.while_loop(lambda h: tf.reduce_sum(h) < 1e3, lambda h: [h * 1.5], [x])


def _both_branches(x: tf.Tensor) -> object:
    return [tf.cond(x[0, 0] * sign > 0, lambda: tf.exp(x), lambda: x * x) for sign in (1, -1)]


row("cond", _both_branches, MATRIX)
row("while", _loop, MATRIX / 4, np.array(5, np.int32))
row("while_on_data", _until_large, POSITIVE)
row("while_nested", _nested_loops, MATRIX)
row("scan", lambda x, w: tf.scan(lambda h, y: tf.tanh(h @ w + y), x), CUBE, rand(6, 6) / 4)
row("map_fn", lambda x: tf.map_fn(nn.softmax, x), CUBE)
row(
    "dynamic_rnn_lstm",
    functools.partial(_rnn, nn.rnn_cell.LSTMCell),
    CUBE,
    np.array([5, 2, 0, 3], np.int32),
)
row(
    "dynamic_rnn_gru",
    functools.partial(_rnn, nn.rnn_cell.GRUCell),
    CUBE,
    np.array([4, 2, 1, 3], np.int32),
)


# Updates
def _assignments(x: tf.Tensor) -> object:
    return [
        assign(tf.Variable(POSITIVE), x) for assign in (tf.assign, tf.assign_add, tf.assign_sub)
    ]


def _scatters(rows: tf.Tensor, x: tf.Tensor) -> object:
    scatters = (tf.scatter_add, tf.scatter_sub, tf.scatter_max, tf.scatter_update)
    return [scatter(tf.Variable(POSITIVE), rows, x).op for scatter in scatters]


def _train(
    make_optimizer: Callable[[], tf.train.Optimizer], rows: tf.Tensor, x: tf.Tensor
) -> object:
    """A dense update and a sparse one, with rows that come twice."""
    table, weights = tf.Variable(MATRIX), tf.Variable(POSITIVE.T / 8)
    loss = tf.reduce_mean(tf.square(tf.gather(table, rows) @ weights - x))
    return loss, make_optimizer().minimize(loss)


OPTIMIZERS = {
    "gradient_descent": lambda: tf.train.GradientDescentOptimizer(0.1),
    "momentum": lambda: tf.train.MomentumOptimizer(0.1, 0.9, use_nesterov=True),
    "adagrad": lambda: tf.train.AdagradOptimizer(0.1),
    "adadelta": lambda: tf.train.AdadeltaOptimizer(1.0, epsilon=1e-3),
    "adam": lambda: tf.train.AdamOptimizer(0.1, epsilon=1e-3),
    "rms_prop": lambda: tf.train.RMSPropOptimizer(0.1, momentum=0.5, centered=True),
    "ftrl": lambda: tf.train.FtrlOptimizer(0.1, l1_regularization_strength=0.01),
    "proximal_adagrad": lambda: tf.train.ProximalAdagradOptimizer(0.1, 0.1, 0.01, 0.01),
}
ROWS = np.array([4, 1, 4, 0, 1], np.int32)
row("assign", _assignments, MATRIX, gradients=False)
row("scatter", _scatters, ROWS, rand(5, 9), gradients=False)
for _name, _make in OPTIMIZERS.items():
    row(_name, functools.partial(_train, _make), ROWS, rand(5, 6), gradients=False)

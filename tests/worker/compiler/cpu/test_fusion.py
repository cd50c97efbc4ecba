"""How many kernels a step becomes, and how much memory they need."""

import numpy as np

import tfmini as tf
from tests.support.compiled import compare, kernel_count
from tests.support.differential import rand
from tfmini_worker.compiler.cpu.arena import plan_arena
from tfmini_worker.compiler.cpu.views import CpuBuffer


def test_a_chain_with_broadcasts_and_reshapes_is_one_loop():
    def build(x, row, column):
        y = tf.tanh(x * row) + column
        return y, tf.exp(tf.reshape(y, [-1])) - 1

    assert kernel_count(compare(build, rand(7, 19), rand(19), rand(7, 1))) == 1


def test_pieces_are_computed_straight_into_a_concat():
    def build(x, y):
        a, b = tf.split(x, 2, axis=1)
        return tf.concat([tf.sigmoid(a) * b, tf.square(y)], 1)

    assert kernel_count(compare(build, rand(5, 22), rand(5, 3))) == 2


def test_a_layer_and_an_update_run_inside_their_products():
    def build(x, gradient):
        w = tf.Variable(rand(13, 21))
        y = tf.nn.relu(tf.nn.bias_add(tf.matmul(x, w), tf.Variable(rand(21))))
        change = tf.matmul(x, gradient, transpose_a=True)
        return y, tf.train.MomentumOptimizer(0.1, 0.9).apply_gradients([(change, w)])

    assert kernel_count(compare(build, rand(9, 13), rand(9, 21), runs=3)) == 2


def test_shape_arithmetic_costs_nothing():
    def build(x):
        size = tf.cast(tf.reduce_prod(tf.shape(x)), tf.float32)
        return tf.reshape(x, tf.shape(x)[::-1]) / size

    assert kernel_count(compare(build, rand(3, 5))) == 1


def test_a_large_loop_is_shared_between_threads():
    def build(x, row):
        return tf.tanh(x), tf.tanh(x[:, 1:] + row[1:]), tf.tanh(tf.reshape(x, [-1, 7]) - row[:7])

    assert compare(build, rand(7, 9001), rand(9001), intra_op_parallelism_threads=3)


def test_a_long_chain_repeats_a_few_kernels():
    def build(x):
        for _ in range(700):
            x = x * 0.999
        return x

    (call,) = compare(build, rand(4))
    assert len(call.kernel_nodes) == 11
    assert sum(map(len, call.kernel_nodes)) == 700


def test_buffers_in_use_together_never_overlap_and_others_share():
    rng = np.random.default_rng(0)
    buffers = [CpuBuffer(np.dtype(np.float32), int(size)) for size in rng.integers(0, 3000, 300)]
    uses = [[buffers[max(i - back, 0)] for back in (0, *rng.integers(0, 6, 2))] for i in range(300)]
    offsets, total = plan_arena(uses)
    for index in range(len(uses)):
        live = set().union(*uses[: index + 1]) & set().union(*uses[index:])
        spans = sorted((offsets[b], offsets[b] + 4 * b.size) for b in live)
        edges = [edge for span in spans for edge in span]
        assert edges == sorted(edges) and edges[-1] <= total
    assert total < 12 * 4 * 3000

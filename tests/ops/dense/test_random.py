import numpy as np
import pytest

import tfmini
from tests.support.differential import check_error, check_op, rand, raw_op

EXACT = 1e-300


def test_uniform_draws_are_tensorflows_bit_for_bit():
    def build(tf):
        floats = [tf.random_uniform([301], dtype=t) for t in (tf.float16, tf.float32, tf.float64)]
        whole = [tf.random.uniform([3, 7], t.min + 5, t.max, t) for t in (tf.int32, tf.int64)]
        others = (
            tf.random_uniform([40000], seed=3),
            tf.random_uniform([]),
            tf.random_uniform([0, 2]),
        )
        return floats, whole, others, tf.random_uniform([9], maxval=5, dtype=tf.int32)

    check_op(build, runs=3, tolerance=EXACT)


@pytest.mark.parametrize(
    "dtype, tolerance", [("float16", 2e-3), ("float32", 3e-7), ("float64", 1e-15)]
)
def test_normal_draws_are_within_a_few_ulps(dtype, tolerance):
    def build(tf):
        return tf.random_normal([1001], dtype=dtype), tf.truncated_normal([1001], dtype=dtype)

    check_op(build, runs=2, tolerance=tolerance)


def test_parameters_shapes_and_gradients():
    def build(tf, x):
        draws = [f(tf.shape(x), x, x + 4) for f in (tf.random_normal, tf.truncated_normal)]
        return draws, tf.random_uniform(x.shape[1:], x[0], 3.0), tf.random_uniform([2], 0, 7)

    check_op(build, rand(2, 3), runs=2, unknown_shapes=False)


def test_shuffles_and_classes():
    def build(tf, logits):
        shuffles = [
            tf.random_shuffle(x) for x in (tf.range(50), logits, logits[:1], ["a", "b", "c"])
        ]
        return shuffles, tf.multinomial(logits, 7), tf.random.categorical(logits, 1, tf.int32)

    logits = rand(4, 5)
    logits[1, 2:] = -np.inf
    check_op(build, logits, order=0, runs=3)


def test_gamma_and_poisson():
    def build(tf, alpha):
        counts = tf.random_poisson(alpha * 4, [30], tf.int32)
        return tf.random_gamma([5, 4], alpha, 2.0, tf.float64), counts

    check_op(build, np.float64([0.3, 1, 2.5, 40]), runs=2)


def test_stateless_draws():
    def build(tf, seed):
        key, counter = raw_op(tf, "StatelessRandomGetKeyCounter", {"seed": seed})
        keyed = {"shape": [5], "key": key, "counter": counter, "alg": 1}
        return [
            tf.random.stateless_uniform([9], seed, 1, 3),
            tf.random.stateless_uniform([9], seed, -4, 9, tf.int64),
            tf.random.stateless_normal([9], seed, 1, 2),
            tf.random.stateless_truncated_normal([9], [1, 2], dtype=tf.float64),
            tf.random.stateless_categorical([[1.0, 2.0, 0.0]], 9, seed),
            raw_op(tf, "StatelessRandomUniformV2", keyed),
            raw_op(tf, "StatelessRandomNormalV2", keyed),
            raw_op(tf, "StatelessTruncatedNormalV2", keyed),
            raw_op(tf, "StatelessRandomUniformIntV2", keyed | {"minval": 2, "maxval": 50}),
        ]

    check_op(build, np.int32([-3, 12]), runs=2)


def test_a_draw_in_a_loop_advances_each_time_round():
    def build(tf):
        def body(i, total):
            return i + 1, total * 2 + tf.random_uniform([3], seed=1)

        return tf.while_loop(lambda i, _: i < 4, body, [0, tf.zeros([3])], parallel_iterations=1)

    check_op(build, runs=2)


def test_a_counter_is_shared_by_fetch_sets_and_restarts_in_a_new_session():
    with tfmini.Graph().as_default():
        seeded, unseeded = tfmini.random_uniform([4], seed=1), tfmini.random_uniform([4])
        with tfmini.Session() as one, tfmini.Session() as other:
            first, second = one.run(seeded), one.run(seeded)
            assert other.run(seeded).tolist() == first.tolist() != second.tolist()
            assert other.run([seeded, -seeded])[0].tolist() == second.tolist()
            assert one.run(unseeded).tolist() != other.run(unseeded).tolist()


def test_seeds():
    def build(tf):
        seeds = [tf.get_seed(None), tf.get_seed(-1), tf.get_seed(None)]
        tf.set_random_seed(0)
        seeds.append(tf.get_seed(0))
        tf.set_random_seed(None)
        return tf.constant([*seeds, tf.get_seed(2**40)])

    check_op(build)


def test_errors():
    check_error(lambda tf: tf.random_uniform([2], dtype=tf.int32), match="maxval")
    check_error(lambda tf: tf.random_uniform([2], 3, 3, tf.int32), match=r"\[3, 3\)")
    check_error(lambda tf, shape: tf.random_normal(shape), np.int32([-2]), match="negative")
    check_error(lambda tf, x: tf.multinomial(x, 1), rand(3), match="rank 2")
    check_error(lambda tf, x: tf.multinomial(x, 1), rand(3, 0), match="no classes")

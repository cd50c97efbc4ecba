import numpy as np
import pytest

import tfmini
from tests.support.differential import check_error, check_op, ints, rand

BINARY = "add subtract multiply divide truediv div realdiv maximum minimum squared_difference"
COMPARISONS = "equal not_equal less less_equal greater greater_equal"


def each(names):
    return lambda tf, x, y: [getattr(tf, name)(x, y) for name in names.split()]


def test_broadcasting_and_two_derivatives():
    x, y = rand(3, 1, dtype=np.float64, low=0.5), rand(4, dtype=np.float64, low=0.5)
    check_op(each(f"{BINARY} pow atan2 div_no_nan floormod floordiv"), x, y, order=2)


def test_empty():
    check_op(each(f"{BINARY} pow"), rand(0, 3), rand(3))


def test_nan_infinity_and_zero():
    edges = np.array([np.nan, np.inf, 0, -1.5, 2], np.float32)
    check_op(each(f"{BINARY} {COMPARISONS} pow div_no_nan"), edges[:, None], edges, order=0)


def test_guarded_products_and_quotients():
    def build(tf, x, y):
        return [getattr(tf.math, f)(x, y) for f in ("xdivy", "xlogy", "xlog1py", "multiply_no_nan")]

    check_op(build, np.float32([[0], [2]]), np.float32([0.5, 3]))


@pytest.mark.parametrize("dtype", [np.int8, np.int32])
def test_integer_division(dtype):
    x, y = np.array([[7], [-7], [0]], dtype), np.array([2, -2, 7], dtype)
    check_op(each("truediv div floordiv floor_div mod maximum add multiply"), x, y)


def test_truncating_division():
    check_op(each("truncatediv truncatemod"), np.int32([[7], [-7]]), np.int32([2, -2]))


def test_operators_and_their_node_names():
    def build(tf, x):
        results = [x + 1, 1 - x, x * 2, 2 / x, x // 2, x % 2, x**2, x**3, 2**x, -x, abs(x), x @ x]
        results += [(x < 1) & (x >= 0) | ~(x > 1) ^ (x <= 0), tf.add(x, x), tf.multiply(x, x)]
        results += [tf.reduce_mean(x), tf.argmax(x), tf.clip_by_value(x, 0, 1), tf.cast(x, "int32")]
        return results, tf.constant([result.name for result in results[:12] + results[13:]])

    check_op(build, rand(2, 2, low=0.5), order=2, unknown_shapes=False)


def test_ties_go_to_the_first_argument():
    check_op(each("maximum minimum"), np.float32([1, 2, 3]), np.float32([1, 3, 2]))


@pytest.mark.parametrize("exponent", [3.0, 1.0, 0.0])
def test_s23_pow_has_finite_gradients_at_zero(exponent):
    with tfmini.Graph().as_default(), tfmini.Session() as session:
        x, y = tfmini.placeholder(tfmini.float32), tfmini.placeholder(tfmini.float32)
        grads = tfmini.gradients(x**y, [x, y]) + tfmini.gradients(x**exponent, x)
        slope = float(exponent == 1)
        assert session.run(grads, {x: 0, y: exponent}) == [slope, 0, slope]


def test_the_gradient_of_squaring_needs_no_pow():
    with tfmini.Graph().as_default() as graph:
        x = tfmini.placeholder(tfmini.float32, [3])
        tfmini.gradients(tfmini.pow(x, 2), x)
    assert [op.name for op in graph.get_operations() if op.type in ("Pow", "Log")] == ["Pow"]


def test_a_constant_exponent_can_still_be_differentiated():
    def build(tf, x):
        two = tf.constant(2.0)
        return tf.gradients(x**two, two)

    check_op(build, rand(3, low=0.5))


def test_sums_clips_and_scaling():
    def build(tf, x, y):
        rows = tf.IndexedSlices(x, tf.constant([0, 2]), tf.constant([4, 3]))
        return [
            tf.add_n([x, y, x]),
            tf.add_n([x]),
            tf.accumulate_n([x, y], [2, 3], tf.float32),
            tf.clip_by_value(x, -1, y[0] + 3),
            tf.clip_by_value(rows, -1, 1),
            tf.scalar_mul(2, rows),
            tf.scalar_mul(y[0, 0], x),
        ]

    check_op(build, rand(2, 3), rand(2, 3))


def test_choosing():
    def build(tf, x, y):
        logic = [f(x > 0, y[0] > 0) for f in (tf.logical_and, tf.logical_or, tf.logical_xor)]
        chosen = [tf.where(c, x, y) for c in (x > y, x[:, 0] > 0, x[0, 0] > 0)]
        return logic, chosen, tf.where_v2(x[0] > 0, y[:, :1], 1.0), tf.where(x > 0)

    check_op(build, rand(3, 3), rand(3, 3), order=2)


def test_variables_arrays_and_plain_numbers_as_operands():
    def build(tf, x):
        v, wide = tf.Variable([[1.0, 2.0], [3.0, 4.0]]), np.ones((2, 2))
        return [
            [wide * v, tf.matmul(v, wide), tf.add(v, 1), tf.maximum(v, 0), tf.cast(v, "float")],
            [tf.reduce_sum([v, x], np.int64(0)), tf.reduce_mean(v, range(2)), tf.argmax(v, 1)],
            [tf.pow(2, 3), tf.div(1.0, v), tf.to_float(x.shape[0]), tf.where(True, v, x)],
            [tf.add_n([v, v]), tf.clip_by_value(v, 1.5, 3), tf.einsum("ij,jk", v, x), tf.trace(v)],
            [tf.random_uniform([2], -np.sqrt(6), np.sqrt(6)), tf.random_normal(v.shape, 0, 1)],
            [tf.norm(v), tf.matrix_inverse(v), tf.abs(v), tf.reduce_logsumexp(v), tf.cumsum(v)],
        ]

    check_op(build, rand(2, 2), unknown_shapes=False)


def test_bitwise():
    def build(tf, x, y):
        names = ["bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"]
        return [getattr(tf.bitwise, name)(x, y) for name in names], tf.bitwise.invert(x)

    check_op(build, ints(99, 3, 1, low=-99), ints(9, 4))


@pytest.mark.parametrize("known", [True, False])
def test_mismatched_shapes(known):
    check_error(each("add"), rand(2), rand(3), match="2 and 3", known_shapes=known)
    check_error(lambda tf, x, y: tf.add_n([x, y]), rand(2), rand(3), known_shapes=known)
    check_error(lambda tf, x, y: tf.where(x > 0, y, y), rand(2), rand(3, 2), known_shapes=known)


def test_bad_operands():
    check_error(each("add"), rand(2), ints(3, 2), match="tf.cast")
    check_error(lambda tf, x: x * 2.5, ints(3, 2))
    check_error(lambda tf, x: x // 0, ints(3, 2))
    check_error(lambda tf, x: x**-1, ints(3, 2))
    check_error(lambda tf, x: tf.where(x > 0, x), rand(2))
    check_error(lambda tf, x: tf.scalar_mul(x, x), rand(2))
    check_error(lambda tf: tf.add_n([]))

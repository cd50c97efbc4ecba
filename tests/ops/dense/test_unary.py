import numpy as np
import pytest

import tfmini
from tests.support.differential import check_error, check_op, ints, rand

EDGES = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 0.5, 1.5, 2.5, -1, -2.5, 1], np.float32)
ANYWHERE = "abs negative sign square exp expm1 sin cos tan atan sinh cosh tanh asinh erf erfc"
ON_UNIT_INTERVAL = "sqrt rsqrt reciprocal log log1p asin acos atanh lgamma digamma erfinv ndtri"
SQUASHING = "sigmoid log_sigmoid"
STEPS = "floor ceil rint round is_nan is_inf is_finite"


def each(names):
    return lambda tf, x: [getattr(tf.math, name)(x) for name in names.split()]


def test_functions_and_two_derivatives():
    check_op(each(f"{ANYWHERE} {SQUASHING}"), rand(2, 3, dtype=np.float64), order=2)
    check_op(each(ON_UNIT_INTERVAL), rand(5, dtype=np.float64, low=0.1, high=0.9), order=2)
    check_op(each("acosh"), rand(3, low=1.5, high=4), order=2)


def test_nan_infinity_and_empty():
    names = f"{ANYWHERE} {SQUASHING} {STEPS} sqrt rsqrt reciprocal log log1p asin lgamma"
    check_op(lambda tf, x: each(names)(tf, x) + each(names)(tf, x[:0]), EDGES, order=0)


def test_integers_keep_their_dtype():
    check_op(each("abs negative sign square round"), ints(9, 6, low=-9))


def test_complex_numbers():
    def build(tf, x, y):
        z = tf.complex(x, y)
        w = (
            tf.exp(z) * tf.conj(z) / (z + 5)
            + tf.sqrt(z)
            + tf.tanh(z) * tf.sigmoid(z)
            + tf.reciprocal(z)
        )
        return [f(v) for f in (tf.real, tf.imag, tf.abs, tf.angle) for v in (w, x)]

    check_op(build, rand(3, dtype=np.float64), rand(2, 1, dtype=np.float64))


def test_no_cast_joins_strings_and_numbers():
    check_error(lambda tf, x: tf.cast(x, tf.string), np.int32([1]), match="as_string")
    check_error(lambda tf, x: tf.cast(x, tf.int32), np.array([b"1"], object), match="to_number")


def test_casts():
    def build(tf, x):
        casts = [tf.to_float, tf.to_double, tf.to_int32, tf.to_int64]
        casts += [tf.to_complex64, tf.to_complex128]
        saturated = [tf.saturate_cast(x * 200, dtype) for dtype in (tf.int8, tf.uint8)]
        return [cast(x) for cast in casts], saturated, tf.cast(x, tf.bool), tf.cast(3, tf.float16)

    check_op(build, rand(8))


def test_saturating_at_a_limit_that_float32_rounds_up():
    with tfmini.Graph().as_default(), tfmini.Session() as session:
        low, high = session.run(tfmini.saturate_cast([-1e20, 1e20], tfmini.int32))
    assert (low, high) == (-(2**31), 2**31 - 128)


def test_sparse_tensors_stay_sparse():
    def build(tf, values):
        x = tf.SparseTensor([[0, 1], [2, 0]], values, [3, 2])
        return tf.abs(x), tf.negative(x), tf.square(x), tf.cast(x, tf.float64)

    check_op(build, rand(2))


@pytest.mark.parametrize("name", ["exp", "is_nan", "logical_not"])
def test_wrong_dtype(name):
    check_error(each(name), ints(3, 2))

import numpy as np
import pytest

import tfmini as tf
from tests.support.differential import check_error, check_op, rand
from tests.support.runtime import open_session

X = np.array([1, 2, 3], np.float32)


def after(tf, checks, x):
    with tf.control_dependencies(checks):
        return tf.identity(x)


def test_checks_that_pass():
    def build(tf, x):
        hidden = tf.placeholder_with_default(x, None)
        checks = [
            *(tf.assert_equal(x, x), tf.assert_none_equal(x, 0.0), tf.assert_near(x, x + 1e-7)),
            *(tf.assert_less(x, 4.0), tf.assert_less_equal(x, 3.0), tf.assert_positive(x)),
            *(tf.assert_greater(x, 0.0), tf.assert_greater_equal(x, 1.0), tf.assert_negative(-x)),
            *(tf.assert_non_negative(x - 1), tf.assert_non_positive(x - 3), tf.assert_rank(x, 1)),
            *(tf.assert_rank_at_least(hidden, 1), tf.assert_rank_in(hidden, [0, 1])),
            *(tf.assert_type(x, tf.float32), tf.assert_integer(1), tf.assert_scalar(x[0])),
        ]
        assert tf.assert_same_float_dtype([x]) == tf.float32 and tf.is_numeric_tensor(x)
        return (
            after(tf, checks, x),
            (tf.check_numerics(x, "x"), tf.debugging.assert_all_finite(x, "x")),
            (tf.is_non_decreasing(x * 0), tf.is_strictly_increasing(x * 0)),
        )

    check_op(build, X)


@pytest.mark.parametrize(
    ("check", "match"),
    [
        (lambda tf, x: tf.Assert(x[0] > 1, ["low", x], 2), r"failed: \[low\] \[1 2\.\.\.\]"),
        (lambda tf, x: tf.assert_equal(x, 1.0, message="mine"), r"mine.*x == y.*\[1 2 3\]"),
        (lambda tf, x: tf.assert_less(x, 3.0), "x < y"),
        (lambda tf, x: tf.assert_less(2, 1), "x < y"),
        (lambda tf, x: tf.assert_near(x, x + 1, rtol=0.0, atol=1.0), "near"),
        (lambda tf, x: tf.assert_positive(x - 1), "x > 0"),
        (lambda tf, x: tf.assert_rank(x, 2), "rank == 2"),
        (lambda tf, x: tf.assert_rank(tf.placeholder_with_default(x, None), 2), "rank =="),
        (lambda tf, x: tf.assert_integer(x), "must be integer"),
        (lambda tf, x: tf.assert_proper_iterable(x), "iterable"),
        (lambda tf, x: tf.check_numerics(1 / (x - 2), "mine"), r"mine.*Inf.*index \[1\]"),
        (lambda tf, x: tf.verify_tensor_all_finite(tf.log(-x), "mine"), "mine.*NaN"),
    ],
)
def test_checks_that_fail(check, match):
    check_error(lambda tf, x: after(tf, [check(tf, x)], x), X, match=match)


def test_add_check_numerics_ops_names_the_first_bad_tensor():
    x = tf.placeholder(tf.float32, [2])
    tf.exp(tf.log(x, name="culprit"))
    check = tf.add_check_numerics_ops()
    with open_session() as session:
        session.run(check, {x: rand(2, low=1)})
        with pytest.raises(tf.errors.InvalidArgumentError, match="culprit:0"):
            session.run(check, {x: [1, -1]})

import numpy as np
import pytest

import tfmini as tf
from tests.support.differential import check_error, check_op, rand
from tests.support.runtime import open_session


def test_every_way_in_and_out():
    def build(tf, x):
        def new(size, **options):
            return tf.TensorArray(tf.float32, size, clear_after_read=False, **options)

        rows = new(3).unstack(x)
        sparse = new(4).scatter([3, 0, 1], x)
        grown = new(0, dynamic_size=True).write(1, x[0]).write(0, x[2])
        ragged = new(2, infer_shape=False).split(x, [1, 2]).identity()
        return (
            (rows.read(1) * rows.read(1), rows.gather([2, 2, 0]), rows.concat()),
            (sparse.stack(), grown.stack(), grown.size(), ragged.read(1), ragged.concat()),
        )

    check_op(build, rand(3, 2))


def test_second_order():
    x = tf.constant([2.0, 3.0])
    array = tf.TensorArray(tf.float32, 2).unstack(x * x)
    first = tf.gradients(array.read(0) * array.read(1), x)
    with open_session() as session:
        assert session.run(tf.gradients(first, x))[0].tolist() == [18 + 24, 24 + 8]


def test_a_wrong_dtype_fails_when_the_write_is_built():
    with pytest.raises(ValueError, match="holds float32"):
        tf.TensorArray(tf.float32, 2).write(0, tf.constant(1))


def test_a_loop_reads_what_it_wrote_and_a_branch_writes():
    def build(tf, x):
        def step(i, array):
            value = array.read(i - 1) * x
            odd = tf.equal(i % 2, 1)
            return i + 1, tf.cond(odd, lambda: array.write(i, value), lambda: array.write(i, -x))

        array = tf.TensorArray(tf.float32, 1, dynamic_size=True, clear_after_read=False)
        return tf.while_loop(lambda i, _: i < 4, step, [1, array.write(0, x)])[1].stack()

    check_op(build, rand(2))


def test_strings():
    words = np.array([b"a", b"bc"], object)
    check_op(lambda tf, x: tf.TensorArray(tf.string, 2).unstack(x).gather([1, 0]), words)


def read_twice(array, x):
    array = array.write(0, x)
    return array.read(0) + array.read(0) * 2


@pytest.mark.parametrize(
    ("use", "match"),
    [
        (lambda a, x: a.write(2, x).flow, "size 2, so index 2 cannot be written"),
        (lambda a, x: a.write(0, x).read(-1), "index -1 cannot be read"),
        (lambda a, x: a.write(0, x).write(0, x).flow, "already"),
        (lambda a, x: a.read(0), "not been written"),
        (lambda a, x: a.write(0, x).write(1, x[1:]).flow, "shape"),
        (lambda a, x: a.split(x, [1, 1]).flow, "add up to the 3 rows"),
        (read_twice, "clear_after_read=False"),
    ],
)
def test_errors(use, match):
    check_error(
        lambda tf, x: use(tf.TensorArray(tf.float32, 2), x),
        rand(3),
        match=match,
        known_shapes=False,
    )


def test_a_closed_array_cannot_be_read():
    array = tf.TensorArray(tf.float32, 1).write(0, 1.0)
    with tf.control_dependencies([array.flow]), tf.control_dependencies([array.close()]):
        value = array.read(0)
    with open_session() as session, pytest.raises(tf.errors.InvalidArgumentError, match="closed"):
        session.run(value)

import numpy as np
import pytest

from tests.support.differential import check_error, check_op, ints, rand

SHAPES_AND_AXES = [
    ((19, 75), 1),
    ((531, 43), 0),  # in slices
    ((3, 16411), 1),
    ((5, 3, 7, 2), (0, 2)),
    ((5, 1, 7, 2), (1, -1)),
    ((5, 7, 3), None),
    ((5, 1), 1),
]


@pytest.mark.parametrize(("shape", "axes"), SHAPES_AND_AXES)
def test_float_reductions(shape, axes):
    def build(tf, x):
        return tf.reduce_sum(x, axes), tf.reduce_mean(x, axes, True), tf.reduce_max(x, axes)

    check_op(build, rand(*shape), order=0, unknown_shapes=False)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_integer_and_boolean_reductions(axis, dtype):
    def build(tf, x):
        numbers = [op(x, axis) for op in (tf.reduce_sum, tf.reduce_prod, tf.reduce_min)]
        return numbers, tf.reduce_all(x > -95, axis), tf.reduce_any(x > 95, axis)

    check_op(build, ints(100, 21, 11, dtype=dtype, low=-100), order=0, unknown_shapes=False)


def test_a_transposed_view_is_reduced_where_it_lies():
    def build(tf, x):
        turned = tf.transpose(x, [2, 0, 3, 1])
        return tf.reduce_sum(turned, 1), tf.reduce_min(turned, [0, 1], True), tf.nn.l2_loss(turned)

    check_op(build, rand(2, 3, 4, 5, dtype=np.float64))


def test_reducing_nothing_gives_the_identity():
    def build(tf, x):
        return [op(x, 1) for op in (tf.reduce_sum, tf.reduce_prod, tf.reduce_max, tf.reduce_mean)]

    check_op(build, rand(3, 0), order=0, compiled=[])


def test_nan_spreads_through_extremes_but_never_has_their_position():
    x = rand(11, 13)
    x[0, 0] = x[4, 12] = np.nan
    x[7, 3] = x[7, 9] = x[9, 9] = 5

    def build(tf, x):
        extremes = tf.reduce_max(x, 1), tf.reduce_min(x, 0)
        return extremes, tf.argmax(x, 1), tf.argmax(x, 0), tf.argmin(x, 0, output_type=tf.int32)

    check_op(build, x, order=0)


@pytest.mark.parametrize("axis", [0, -1])
def test_running_totals(axis):
    def build(tf, x):
        return tf.cumsum(x, axis, exclusive=True), tf.cumprod(x, axis, reverse=True)

    check_op(build, rand(5, 11, low=0.5))


@pytest.mark.parametrize(("shape", "dtype"), [((9, 10), "f4"), ((70, 333), "f4"), ((3, 1), "f8")])
def test_softmax_and_its_losses(shape, dtype):
    def build(tf, logits, targets, labels):
        return (
            tf.nn.softmax(logits),
            tf.nn.log_softmax(logits),
            tf.nn.softmax_cross_entropy_with_logits_v2(labels=targets, logits=logits),
            tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits),
        )

    logits = rand(*shape, dtype=dtype, low=-200, high=-190)
    arguments = (logits, rand(*shape, dtype=dtype, low=0), ints(shape[1], shape[0]))
    compiled = ["Softmax", "LogSoftmax", "SparseSoftmaxCrossEntropyWithLogits"]
    check_op(build, *arguments, compiled=[*compiled, "SoftmaxCrossEntropyWithLogits"])


@pytest.mark.parametrize("label", [-1, 4, 1 << 40])
def test_a_label_that_is_no_class(label):
    check_error(
        lambda tf, x, y: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=x),
        rand(3, 4),
        np.array([0, label, 3]),
        match=str(label),
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64])
def test_the_mean_of_integers_iterations_towards_zero(dtype):
    check_op(
        lambda tf, x: [tf.reduce_mean(x, axes) for axes in (0, 1, None)],
        ints(120, 5, 9, low=-120).astype(dtype),
        compiled=["Mean"],
    )

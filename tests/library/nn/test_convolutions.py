import numpy as np
import pytest

import tfmini
from tests.support.differential import assert_same, check_error, check_op, rand
from tfmini_worker.kernels import convolution

EXPLICIT = [[0, 0], [1, 2], [0, 1], [0, 0]]


@pytest.mark.parametrize(
    ("strides", "padding"), [(1, "SAME"), (2, "VALID"), ([3, 2], EXPLICIT), (2, "SAME")]
)
def test_conv2d(strides, padding):
    def build(tf, x, w):
        return tf.nn.conv2d(x, w, strides, padding)

    check_op(build, rand(2, 7, 6, 3), rand(3, 2, 3, 4), order=2)


def test_an_empty_batch():
    args = rand(0, 4, 4, 2), rand(3, 3, 2, 2)
    check_op(lambda tf, x, w: tf.nn.conv2d(x, w, 1, "SAME"), *args, compiled=())


def test_dilations():
    def build(tf, x, w):
        choices = [(1, "SAME"), (1, EXPLICIT), (2, "SAME")]
        return [tf.nn.conv2d(x, w, *choice, dilations=[2, 3]) for choice in choices]

    # TensorFlow cannot run the gradient of its own conv2d here; test_other_forms checks ours.
    check_op(build, rand(2, 7, 6, 3), rand(3, 2, 3, 4), order=0)


def test_other_forms():
    def build(tf, x, w, mix):
        nn, ones = tf.nn, [1, 1, 1, 1]
        return (
            nn.conv1d(x[:, 0], w[0], 2, "SAME"),
            nn.conv3d(x[None], tf.stack([w, w * w]), [1, 1, 2, 1, 1], "SAME"),
            nn.convolution(x, w, "VALID", dilation_rate=[2, 1]),
            nn.atrous_conv2d(x, w, 2, "SAME"),
            nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME"),
            nn.separable_conv2d(x, w, mix, ones, "VALID", rate=[2, 2]),
            nn.conv2d_transpose(x, w, [2, 12, 9, 2], 2),
            nn.conv1d_transpose(x[:, 0], w[0], [2, 10, 2], 2),
            nn.atrous_conv2d_transpose(x, w, [2, 6, 5, 2], 2, "SAME"),
        )

    args = rand(2, 6, 5, 2), rand(3, 2, 2, 2), rand(1, 1, 4, 3)
    check_op(build, *args, unknown_shapes=False)


def test_channels_first_and_small_blocks_change_nothing(monkeypatch):
    nn, x, w = tfmini.nn, rand(3, 7, 6, 2), rand(3, 3, 2, 4)

    def run(order, data_format):
        with tfmini.Graph().as_default(), tfmini.Session() as session:
            image, filters = tfmini.constant(x), tfmini.constant(w)
            y = nn.conv2d(tfmini.transpose(image, order), filters, 2, "SAME", True, data_format)
            y = tfmini.transpose(nn.max_pool(y, 2, 1, "SAME", data_format), np.argsort(order))
            return session.run([y, *tfmini.gradients(y * y, [image, filters])])

    want = run([0, 1, 2, 3], "NHWC")
    monkeypatch.setattr(convolution, "_BLOCK_ELEMENTS", 120)
    for pair in zip(run([0, 3, 1, 2], "NCHW"), want):
        assert_same(*pair)


@pytest.mark.parametrize(
    ("shape", "padding", "match"),
    [((3, 3, 2, 1), "SAME", "channels"), ((9, 3, 3, 1), "VALID", "does not fit")],
)
def test_a_filter_that_does_not_suit(shape, padding, match):
    def build(tf, x, w):
        return tf.nn.conv2d(x, w, 1, padding)

    check_error(build, rand(1, 4, 4, 3), rand(*shape), match=match)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_pools(padding):
    def build(tf, x):
        nn = tf.nn
        return [
            nn.max_pool(x, [1, 3, 2, 1], [1, 2, 1, 1], padding) ** 2,
            nn.avg_pool(x, 3, 2, padding) ** 2,
            nn.max_pool1d(x[0], 2, 2, padding),
            nn.avg_pool1d(x[0], 3, 1, padding),
            nn.max_pool3d(x[None], 2, 2, padding),
            nn.avg_pool3d(x[None], 2, 1, padding),
            nn.pool(x, [2, 2], "AVG", padding),
        ]

    check_op(build, rand(2, 7, 5, 3), order=2)


def test_the_first_of_equal_maxima_gets_the_gradient():
    check_op(lambda tf, x: tf.nn.max_pool(x, 3, 2, "SAME"), np.ones((1, 5, 4, 2), np.float32))

import numpy as np
import pytest

from tests.support.differential import check_op, rand

CONVOLUTION = ["Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"]


@pytest.mark.parametrize(
    "padding", ["SAME", [[0, 0], [2, 0], [1, 2], [0, 0]]], ids=["same", "given"]
)
def test_a_convolutional_layer_with_its_gradients(padding):
    def build(tf, x, w, b):
        y = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, w, [1, 2, 1, 1], padding), b))
        return tf.nn.max_pool(y, [1, 3, 2, 1], [1, 2, 2, 1], "SAME")

    compiled = [*CONVOLUTION, "MaxPool", "MaxPoolGrad"]
    check_op(build, rand(5, 10, 9, 3), rand(3, 4, 3, 19), rand(19), compiled=compiled)


def test_depthwise_convolution_and_average_pooling():
    def build(tf, x, w):
        y = tf.nn.depthwise_conv2d(x, w, [1, 1, 1, 1], "SAME")
        # Squared, or the pool's gradient would be a constant, which the master folds.
        return tf.square(tf.nn.avg_pool(y, [1, 3, 3, 1], [1, 2, 2, 1], "SAME"))

    depthwise = [name.replace("Conv2D", "DepthwiseConv2dNative") for name in CONVOLUTION]
    check_op(
        build, rand(2, 7, 6, 5), rand(3, 2, 5, 2), compiled=[*depthwise, "AvgPool", "AvgPoolGrad"]
    )


@pytest.mark.parametrize("is_training", [True, False])
def test_fused_batch_normalization(is_training):
    def build(tf, x, scale, offset):
        estimates = [] if is_training else [tf.fill([11], 0.5), tf.fill([11], 2.0)]
        return tf.nn.fused_batch_norm(x, scale, offset, *estimates, is_training=is_training)

    compiled = ["FusedBatchNormV3", "FusedBatchNormGradV3"]
    check_op(build, rand(5, 9, 7, 11), rand(11), rand(11), compiled=compiled)


@pytest.mark.parametrize(("radius", "beta"), [(2, 0.75), (20, 0.5), (0, 0.3)])
def test_local_response_normalization(radius, beta):
    check_op(
        lambda tf, x: tf.nn.lrn(x, radius, 1.5, 0.2, beta),
        rand(2, 3, 4, 11),
        compiled=["LRN", "LRNGrad"],
    )


@pytest.mark.parametrize("padding", ["SAME", "VALID", [[0, 0], [3, 0], [0, 5], [0, 0]]], ids=str)
@pytest.mark.parametrize(("inputs", "outputs"), [(35, 3), (2, 35)])
def test_a_convolution_with_few_channels_on_one_side(padding, inputs, outputs):
    check_op(
        lambda tf, x, w: tf.nn.conv2d(x, w, [1, 1, 1, 1], padding),
        rand(2, 6, 7, inputs),
        rand(3, 4, inputs, outputs),
        compiled=CONVOLUTION,
        unknown_shapes=False,
    )


@pytest.mark.parametrize("option", [None, "align_corners", "half_pixel_centers"])
@pytest.mark.parametrize("name", ["Bilinear", "NearestNeighbor"])
def test_resizing_to_a_fed_size(name, option):
    def build(tf, x, size):
        resize = (
            tf.image.resize_bilinear if name == "Bilinear" else tf.image.resize_nearest_neighbor
        )
        return resize(x, size, **({option: True} if option else {}))

    compiled = [f"Resize{name}", f"Resize{name}Grad"]
    check_op(build, rand(2, 5, 7, 3), np.array([9, 4], np.int32), compiled=compiled)


@pytest.mark.parametrize("mode", ["REFLECT", "SYMMETRIC"])
def test_mirrored_margins_and_their_gradient(mode):
    check_op(
        lambda tf, x, paddings: tf.pad(x, paddings, mode),
        rand(4, 6),
        np.array([[3, 2], [0, 4]], np.int32),
        compiled=["MirrorPad", "MirrorPadGrad"],
    )

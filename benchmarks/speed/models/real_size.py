"""Models with fixed shapes and the widths of BERT-base and ResNet-50."""

import functools

import numpy as np

from benchmarks.speed.models.builder import (
    Fetches,
    Framework,
    Model,
    Tensor,
    Workload,
)
from benchmarks.speed.models.layers import encoder_block, gelu

RESNET_STAGES = [(64, 3), (128, 4), (256, 6), (512, 3)]  # inner width, blocks


def bert_block(tf: Framework, m: Model, batch: int = 4, length: int = 128) -> Fetches:
    """Trains two of BERT-base's twelve blocks."""
    x = m.floats(batch, length, 768)
    lengths = m.input(lambda: m.rng.integers(length // 2, length + 1, batch))
    mask = tf.sequence_mask(lengths, length, tf.float32)
    for index in range(2):
        with tf.variable_scope(f"block_{index}"):
            x = encoder_block(tf, x, mask, 12, functools.partial(gelu, tf))
    loss = m.classify(tf.layers.dense(tf.layers.dense(x[:, 0], 768, tf.tanh), 3), batch, 3)
    return loss, tf.train.AdamOptimizer(2e-5, epsilon=1e-6).minimize(loss)


def _normalized_convolution(
    tf: Framework, x: Tensor, filters: int, size: int, stride: int, training: bool
) -> Tensor:
    x = tf.layers.conv2d(x, filters, size, stride, "same", use_bias=False)
    return tf.layers.batch_normalization(x, training=training, fused=True)


def _bottleneck(tf: Framework, x: Tensor, width: int, stride: int, training: bool) -> Tensor:
    convolve = functools.partial(_normalized_convolution, tf, training=training)
    shortcut = x if x.shape[3] == 4 * width else convolve(x, 4 * width, 1, stride)
    x = tf.nn.relu(convolve(x, width, 1, 1))
    x = tf.nn.relu(convolve(x, width, 3, stride))
    return tf.nn.relu(convolve(x, 4 * width, 1, 1) + shortcut)


def resnet_logits(
    tf: Framework, images: Tensor, stages: list[tuple[int, int]], training: bool
) -> Tensor:
    x = tf.nn.relu(_normalized_convolution(tf, images, 64, 7, 2, training))
    x = tf.layers.max_pooling2d(x, 3, 2, "same")
    for stage, (width, blocks) in enumerate(stages):
        for block in range(blocks):
            x = _bottleneck(tf, x, width, 2 if stage and not block else 1, training)
    return tf.layers.dense(tf.reduce_mean(x, [1, 2]), 1000)


def resnet_block(tf: Framework, m: Model, batch: int = 4) -> Fetches:
    """Trains ResNet-50 with only the first block of each stage."""
    stages = [(width, 1) for width, _ in RESNET_STAGES]
    logits = resnet_logits(tf, m.floats(batch, 224, 224, 3), stages, training=True)
    loss = m.classify(logits, batch, 1000)
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        return loss, tf.train.MomentumOptimizer(1e-4, 0.9).minimize(loss)


def resnet_inference(tf: Framework, m: Model) -> Fetches:
    """The whole of ResNet-50, on one image. The logits' mean square stands for a loss."""
    image = m.input(lambda: m.rng.uniform(-1, 1, (1, 224, 224, 3)).astype(np.float32))
    logits = resnet_logits(tf, image, RESNET_STAGES, training=False)
    return tf.reduce_mean(tf.square(logits)), tf.argmax(logits, 1)


WORKLOADS: dict[str, Workload] = {
    build.__name__: build for build in (bert_block, resnet_block, resnet_inference)
}

"""A step on an empty batch changes no weight and no moving average."""

import numpy as np
import pytest

import tfmini as tf
from tests.support.differential import rand
from tests.support.runtime import open_session

layers, losses = tf.contrib.layers, tf.losses


def weight(*shape):
    return tf.Variable(rand(*shape, low=1))


def by_hand(x, moments):
    return tf.nn.batch_normalization(x, *moments, weight(2), weight(2), 1e-3)


def fused_with_averages(x):
    averages = [tf.Variable([3.0, 4.0], trainable=False) for _ in range(2)]
    y, *moved = tf.nn.fused_batch_norm(
        x, weight(2), weight(2), *averages, exponential_avg_factor=0.1
    )
    for update in map(tf.assign, averages, moved):
        tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, update)
    return y


def rows(x):
    return tf.reshape(x, [-1, 2])


def classes(x):
    return tf.zeros(tf.shape(x)[:-1], tf.int64)


def sampled(loss):
    def build(x):
        labels = classes(rows(x))[:, None]
        return loss(weight(9, 2), weight(9), labels, rows(x), 3, 9)

    return build


def without_pixels(x):
    """Two images of no rows."""
    return tf.transpose(x, [1, 0, 2, 3])


def weighted(loss, reduction):
    return lambda x: loss(x, x * weight(2), x, reduction=reduction)


MODELS = {
    "layer": lambda x: tf.layers.batch_normalization(x, training=True),
    "unfused": lambda x: tf.layers.batch_normalization(x, training=True, fused=False),
    "channels first": lambda x: tf.layers.batch_normalization(x, 1, training=True),
    "two axes": lambda x: tf.layers.batch_normalization(x, [1, 3], training=True),
    "rows": lambda x: tf.layers.batch_normalization(rows(x), training=True),
    "no scale": lambda x: tf.layers.batch_normalization(x, scale=False, training=True),
    "float16": lambda x: tf.layers.batch_normalization(tf.cast(x, tf.float16), training=True),
    "fed mode": lambda x: tf.layers.batch_normalization(
        x, training=tf.placeholder_with_default(True, [])
    ),
    "contrib": lambda x: layers.batch_norm(x, scale=True, updates_collections=None),
    "moments": lambda x: by_hand(x, tf.nn.moments(x, [0, 1, 2])),
    "weighted moments": lambda x: by_hand(x, tf.nn.weighted_moments(x, [0, 1, 2], x)),
    "statistics": lambda x: by_hand(
        x, tf.nn.normalize_moments(*tf.nn.sufficient_statistics(x, [0, 1, 2]))
    ),
    "fused": lambda x: tf.nn.fused_batch_norm(x, weight(2), weight(2))[0],
    "fused averages": fused_with_averages,
    "fused gradient": lambda x: tf.gradients(
        tf.nn.fused_batch_norm(x, weight(2), weight(2))[0] ** 2, x
    )[0],
    "layer norm": layers.layer_norm,
    "layer norm of nothing": lambda x: layers.layer_norm(without_pixels(x)),
    "instance norm": layers.instance_norm,
    "instance norm of nothing": lambda x: layers.instance_norm(without_pixels(x)),
    "lrn": tf.nn.lrn,
    "l2_normalize": lambda x: tf.nn.l2_normalize(x, 0),
    "norm": tf.norm,
    "pools": lambda x: tf.nn.avg_pool(tf.nn.max_pool(x, 2, 1, "SAME"), 2, 1, "VALID"),
    "convolutions": lambda x: tf.layers.separable_conv2d(
        tf.layers.conv2d(x, 2, 3, 1, "same"), 2, 2
    ),
    "softmax": lambda x: tf.nn.softmax(x, 0) + tf.nn.log_softmax(x),
    "l2_loss": tf.nn.l2_loss,
    "cosine": lambda x: losses.cosine_distance(x, x, -1),
    "pairwise": lambda x: losses.mean_pairwise_squared_error(x, x * x),
    "sparse": lambda x: losses.sparse_softmax_cross_entropy(classes(x), x),
    "smoothed": lambda x: losses.softmax_cross_entropy(x, x, label_smoothing=0.1),
    "sequence": lambda x: tf.contrib.seq2seq.sequence_loss(
        x[0:, 0], classes(x[:, 0]), x[:, 0, :, 0]
    ),
    "nce": sampled(tf.nn.nce_loss),
    "sampled softmax": sampled(tf.nn.sampled_softmax_loss),
    **{
        f"{loss.__name__} {reduction}": weighted(loss, reduction)
        for loss, reduction in [
            *((losses.mean_squared_error, each) for each in losses.Reduction.all()),
            (losses.absolute_difference, losses.Reduction.MEAN),
            (losses.hinge_loss, losses.Reduction.MEAN),
            (losses.huber_loss, losses.Reduction.MEAN),
            (losses.log_loss, losses.Reduction.MEAN),
            (losses.sigmoid_cross_entropy, losses.Reduction.MEAN),
        ]
    },
}


@pytest.mark.parametrize(("jit", "batch"), [(False, None), (True, None), (False, 0)])
@pytest.mark.parametrize("name", MODELS)
def test_nothing_changes(name, jit, batch):
    images = tf.placeholder(tf.float32, [batch, 2, 2, 2])
    y = MODELS[name](images * weight(2))
    # The mean of nothing is NaN, but nothing follows from it.
    step = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_mean(y))
    updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    with open_session(jit=jit) as session:
        session.run(tf.global_variables_initializer())
        before = session.run(tf.global_variables())
        result, *_ = session.run([y, step, updates], {images: np.zeros((0, 2, 2, 2))})
        for old, new in zip(before, session.run(tf.global_variables())):
            np.testing.assert_array_equal(new, old)
    assert not result.any()

"""Optimizes an image for Gram matrices, through a custom gradient and a py_func."""

import numpy as np
import tensorflow as tf

rng = np.random.RandomState(20)
style, content = (rng.rand(1, 8, 8, 3).astype(np.float32) for _ in range(2))
filters = rng.randn(3, 3, 3, 4).astype(np.float32) * 0.3


@tf.custom_gradient
def quantize(x):
    return tf.round(x * 64) / 64, lambda dy: dy


def gram(image):
    net = tf.pad(image, [[0, 0], [2, 2], [2, 2], [0, 0]], mode="REFLECT")
    net = tf.nn.elu(tf.nn.atrous_conv2d(net, filters, rate=2, padding="VALID"))
    net = tf.image.resize_nearest_neighbor(net, (4, 4))
    _, height, width, depth = map(lambda size: size.value, net.get_shape())  # noqa: C417
    rows = tf.reshape(net, (-1, depth))
    return tf.matmul(tf.transpose(rows), rows) / (height * width)


image = tf.Variable(content)
with tf.get_default_graph().gradient_override_map({"Sign": "Identity"}):
    bias = tf.reduce_mean(tf.sign(image - 0.5))
loss = tf.nn.l2_loss(gram(image) - gram(style)) + 0.01 * tf.norm(quantize(image) - content + 0.1)
loss += 0.001 * tf.reduce_sum(tf.image.total_variation(image)) + 0.01 * bias
train_op = tf.train.GradientDescentOptimizer(0.5).minimize(loss)
median = tf.py_func(lambda x: np.median(x).astype(np.float32), [image], tf.float32)

with tf.Session() as sess:
    sess.run(image.initializer)
    for i in range(5):
        train_op.run()
        print("Iteration %d: %g" % (i, loss.eval()), median.eval())

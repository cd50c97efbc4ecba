"""A Wasserstein GAN with a gradient penalty (Gulrajani et al., 2017)."""

import numpy as np
import tensorflow as tf

tf.set_random_seed(8)
rng = np.random.RandomState(8)


def generator(z):
    with tf.variable_scope("generator"):
        net = tf.reshape(tf.layers.dense(z, 16, tf.nn.relu), [-1, 2, 2, 4])
        return tf.layers.conv2d_transpose(net, 1, 3, 2, "same", activation=tf.tanh)


def critic(x):
    with tf.variable_scope("critic", reuse=tf.AUTO_REUSE):
        net = tf.layers.conv2d(x, 4, 3, strides=2, padding="same", name="conv")
        net = tf.maximum(0.2 * net, net)
        return tf.layers.dense(tf.contrib.layers.flatten(net), 1, name="score")


real = tf.placeholder(tf.float32, [8, 4, 4, 1])
z = tf.placeholder(tf.float32, [8, 3])
share = tf.placeholder(tf.float32, [8, 1, 1, 1])
fake = generator(z)
between = real + share * (fake - real)
slopes = tf.sqrt(tf.reduce_sum(tf.square(tf.gradients(critic(between), [between])[0]), [1, 2, 3]))
g_loss = -tf.reduce_mean(critic(fake))
d_loss = -g_loss - tf.reduce_mean(critic(real)) + 10 * tf.reduce_mean((slopes - 1.0) ** 2)

g_vars = [v for v in tf.trainable_variables() if "generator" in v.name]
d_vars = tf.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES, scope="critic")
d_step = tf.train.RMSPropOptimizer(0.01).minimize(d_loss, var_list=d_vars)
g_step = tf.train.AdamOptimizer(1e-2, beta1=0.5, beta2=0.9).minimize(g_loss, var_list=g_vars)
clip = [v.assign(tf.clip_by_value(v, -0.5, 0.5)) for v in d_vars]

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for it in range(6):
        feed = {real: rng.rand(8, 4, 4, 1), z: rng.randn(8, 3), share: rng.rand(8, 1, 1, 1)}
        d_cost, _ = sess.run([d_loss, d_step], feed)
        sess.run(clip)
        g_cost, _ = sess.run([g_loss, g_step], feed)
        print("Iter: {}; D loss: {:.4}; G loss: {:.4}".format(it, d_cost, g_cost))

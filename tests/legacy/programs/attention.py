"""A transformer block (Vaswani et al., 2017), decoded greedily in a while loop."""

import numpy as np
import tensorflow as tf

tf.set_random_seed(17)
tokens = np.random.RandomState(17).randint(9, size=(4, 6))


def normalize(x, name):
    mean, variance = tf.nn.moments(x, [-1], keep_dims=True)
    gain = tf.get_variable(name, x.get_shape()[-1:], initializer=tf.ones_initializer())
    return gain * (x - mean) * tf.rsqrt(variance + 1e-6)


def model(ids):
    with tf.variable_scope("model", reuse=tf.AUTO_REUSE):
        table = tf.get_variable("table", [9, 8])
        length = tf.shape(ids)[1]
        angles = tf.to_float(tf.range(length))[:, tf.newaxis] / tf.pow(
            100.0, tf.linspace(0.0, 1, 4)
        )
        x = tf.gather(table, ids) * 8**0.5 + tf.concat([tf.sin(angles), tf.cos(angles)], 1)
        q, k, v = (
            tf.concat(tf.split(tf.layers.dense(x, 8, use_bias=False, name=n), 2, axis=2), axis=0)
            for n in "qkv"
        )
        past = tf.matrix_band_part(tf.ones([length, length]), -1, 0)
        weights = tf.nn.softmax(tf.matmul(q, tf.transpose(k, [0, 2, 1])) / 2 - 1e9 * (1 - past))
        x = normalize(x + tf.concat(tf.split(tf.einsum("bij,bjk->bik", weights, v), 2), 2), "first")
        hidden = tf.layers.conv1d(x, 8, 1, name="feed")
        x = normalize(x + hidden * 0.5 * (1.0 + tf.erf(hidden / tf.sqrt(2.0))), "second")
        return tf.tensordot(x, table, [[2], [1]])


loss = tf.losses.sparse_softmax_cross_entropy(tokens[:, 1:], model(tf.constant(tokens[:, :-1])))
step = tf.train.create_global_step()
rate = tf.train.piecewise_constant(step, [np.int64(4)], [0.3, 0.1])
train_op = tf.train.MomentumOptimizer(rate, 0.5).minimize(loss, step)
(decoded,) = tf.while_loop(
    lambda ids: tf.less(tf.shape(ids)[1], 6),
    lambda ids: [tf.concat([ids, tf.argmax(model(ids)[:, -1:], -1)], 1)],
    [tf.constant(tokens[:, :1])],
    shape_invariants=[tf.TensorShape([4, None])],
    return_same_structure=True,
)

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(8):
        print(sess.run([loss, train_op])[0])
    print(sess.run(decoded))

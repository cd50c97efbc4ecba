"""A recurrent cell written against TensorFlow's inner modules, and one by tf.scan."""

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import array_ops, init_ops, math_ops
from tensorflow.python.ops import variable_scope as vs
from tensorflow.python.util import nest

tf.set_random_seed(6)
waves = np.sin(np.arange(30).reshape(3, 10, 1) / 3.0).astype(np.float32)


class MinimalGatedCell(tf.nn.rnn_cell.RNNCell):
    def __init__(self, num_units):
        self._num_units = num_units

    @property
    def state_size(self):
        return self._num_units

    @property
    def output_size(self):
        return self._num_units

    def __call__(self, inputs, state, scope=None):
        with vs.variable_scope(scope or type(self).__name__):
            both = array_ops.concat(nest.flatten([inputs, state]), 1)
            size = 2 * self._num_units
            w = vs.get_variable("w", [both.get_shape()[1], size])
            b = vs.get_variable("b", [size], initializer=init_ops.constant_initializer(0.5))
            gate, new = array_ops.split(value=tf.matmul(both, w) + b, num_or_size_splits=2, axis=1)
            gate = math_ops.sigmoid(gate)
            output = gate * state + (1 - gate) * math_ops.tanh(new)
        return output, output


x = tf.constant(waves)
dynamic, _ = tf.nn.dynamic_rnn(MinimalGatedCell(4), x[:, :-1], dtype=tf.float32, scope="net")
with tf.variable_scope(tf.get_variable_scope(), reuse=True):
    steps = tf.unstack(x[:, :-1], axis=1)
    static, _ = tf.contrib.rnn.static_rnn(MinimalGatedCell(4), steps, dtype=tf.float32, scope="net")
mix = tf.get_variable("mix", [4, 4], initializer=tf.orthogonal_initializer(seed=1))
smoothed = tf.scan(
    lambda h, step: tf.tanh(tf.matmul(h, tf.abs(mix)) * 0.3 + step),
    tf.transpose(dynamic, [1, 0, 2]),
    initializer=tf.zeros([3, 4]),
)
guess = tf.map_fn(lambda h: tf.reduce_mean(h, 1, keep_dims=True), smoothed)
loss = tf.losses.mean_squared_error(tf.transpose(x[:, 1:], [1, 0, 2]), guess)
train_op = tf.train.AdagradOptimizer(0.1).minimize(loss)

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for step in range(8):
        print(step, sess.run([loss, train_op])[0])
    print(sess.run(static[-1]), sess.run(dynamic[:, -1]))

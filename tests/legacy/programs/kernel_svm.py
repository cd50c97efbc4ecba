"""A support vector machine with a Gaussian kernel, trained on its dual."""

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import ops

ops.reset_default_graph()
np.random.seed(3)
tf.set_random_seed(3)
points = np.random.randn(40, 2)
signs = np.where(np.hypot(*points.T) > 1.1, 1.0, -1.0)[:, None]

sess = tf.Session()
data = tf.placeholder(shape=[None, 2], dtype=tf.float32)
target = tf.placeholder(shape=[None, 1], dtype=tf.float32)
alpha = tf.Variable(tf.random_normal(shape=[1, 40], stddev=0.1))
norms = tf.reshape(tf.reduce_sum(tf.square(data), 1), [-1, 1])
cross = tf.multiply(2.0, tf.matmul(data, tf.transpose(data)))
kernel = tf.exp(tf.constant(-2.0) * tf.abs(tf.add(tf.subtract(norms, cross), tf.transpose(norms))))
pairs = tf.matmul(tf.transpose(alpha), alpha) * tf.matmul(target, target, transpose_b=True)
loss = tf.negative(tf.subtract(tf.reduce_sum(alpha), tf.reduce_sum(kernel * pairs)))
scores = tf.matmul(tf.transpose(target) * alpha, kernel)
guess = tf.squeeze(tf.sign(scores - tf.reduce_mean(scores)))
accuracy = tf.reduce_mean(tf.to_float(tf.equal(guess, tf.squeeze(target))))
step = tf.train.GradientDescentOptimizer(0.01).minimize(loss)

sess.run(tf.global_variables_initializer())
for i in range(60):
    sess.run(step, feed_dict={data: points, target: signs})
    if (i + 1) % 15 == 0:
        print("Step #" + str(i + 1), *sess.run([loss, accuracy], {data: points, target: signs}))

"""Linear regression in the style of 2018: xrange, np.float, and %.4f of 1x1 arrays."""

import numpy as np
import tensorflow as tf

train_x = np.asarray([3.3, 4.4, 5.5, 6.71, 6.93, 4.168, 9.779, 6.182, 7.59, 2.167, 7.042, 10.791,
                      5.313, 7.997, 5.654, 9.27, 3.1]).reshape(-1, 1)  # fmt: skip
train_y = np.asarray([1.7, 2.76, 2.09, 3.19, 1.694, 1.573, 3.366, 2.596, 2.53, 1.221, 2.827, 3.465,
                      1.65, 2.904, 2.42, 2.94, 1.3]).reshape(-1, 1)  # fmt: skip
n_samples = train_x.shape[0]

x = tf.placeholder("float", [None, 1])
y = tf.placeholder("float", [None, 1])
W = tf.Variable(np.array([[-0.27951]], dtype=np.float32), name="weight")
b = tf.Variable(tf.zeros([1]), name="bias")
prediction = tf.add(tf.matmul(x, W), b)
loss = tf.reduce_sum(tf.pow(prediction - y, 2)) / (2 * n_samples)
optimizer = tf.train.GradientDescentOptimizer(0.01).minimize(loss)

with tf.Session() as sess:
    sess.run(tf.initialize_all_variables())
    feed = {x: train_x, y: train_y}
    for step in xrange(1001):
        if step < 1000:
            sess.run(optimizer, feed_dict=feed)
        if step % 50 == 0:
            cost = np.float(sess.run(loss, feed_dict=feed))
            print("step %d loss %.4f W %.4f b %.4f" % (step, cost, sess.run(W), sess.run(b)))

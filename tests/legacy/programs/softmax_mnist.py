"""Softmax regression on MNIST's files, with an InteractiveSession and `eval`."""

import tensorflow as tf
from tensorflow.examples.tutorials.mnist import input_data

mnist = input_data.read_data_sets("MNIST_data/", one_hot=True, validation_size=50)
sess = tf.InteractiveSession()
x = tf.placeholder(tf.float32, shape=[None, 784])
y_ = tf.placeholder(tf.float32, shape=[None, 10])
W = tf.Variable(tf.zeros([784, 10]))
b = tf.Variable(tf.zeros([10]))
y = tf.nn.softmax(tf.matmul(x, W) + b)
cross_entropy = tf.reduce_mean(-tf.reduce_sum(y_ * tf.log(y), reduction_indices=[1]))
train_step = tf.train.GradientDescentOptimizer(0.5).minimize(cross_entropy)
accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(y, 1), tf.arg_max(y_, 1)), "float"))

tf.global_variables_initializer().run()
for i in range(30):
    batch = mnist.train.next_batch(50, shuffle=False)
    train_step.run(feed_dict={x: batch[0], y_: batch[1]})
    if i % 10 == 0:
        print("step", i, "loss", cross_entropy.eval({x: batch[0], y_: batch[1]}))
print("test accuracy %g" % accuracy.eval({x: mnist.test.images, y_: mnist.test.labels}))
sess.close()

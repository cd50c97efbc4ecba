"""A LeNet of raw ops, with local response normalization, dropout and weight decay."""

import numpy as np
import tensorflow as tf

tf.set_random_seed(1)
rng = np.random.RandomState(1)
images, labels = rng.rand(16, 144), rng.randint(4, size=16)


def weight_variable(shape, decay=None):
    var = tf.Variable(tf.truncated_normal(shape, stddev=0.1))
    if decay:
        tf.add_to_collection("losses", tf.multiply(tf.nn.l2_loss(var), decay))
    return var


def conv_pool(x, depth, pool):
    kernel = weight_variable([3, 3, x.get_shape()[-1].value, depth])
    conv = tf.nn.conv2d(x, kernel, strides=[1, 1, 1, 1], padding="SAME", use_cudnn_on_gpu=True)
    hidden = tf.nn.relu(tf.nn.bias_add(conv, tf.Variable(tf.constant(0.1, shape=[depth]))))
    return pool(hidden, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="SAME")


x = tf.placeholder(tf.float32, [None, 144])
y = tf.placeholder(tf.int64, [None])
keep_prob = tf.placeholder(tf.float32)
net = conv_pool(tf.reshape(x, [-1, 12, 12, 1]), 4, tf.nn.max_pool)
net = conv_pool(tf.nn.lrn(net, 2, bias=1.0, alpha=0.01, beta=0.75), 6, tf.nn.avg_pool)
width = int(np.prod(net.get_shape().as_list()[1:]))
net = tf.nn.dropout(tf.reshape(net, [-1, width]), keep_prob)
logits = tf.nn.xw_plus_b(net, weight_variable([width, 4], 0.004), tf.Variable(tf.zeros([4])))
entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(logits=logits, labels=y)
tf.add_to_collection("losses", tf.reduce_mean(entropy))
loss = tf.add_n(tf.get_collection("losses"), name="total_loss")

global_step = tf.Variable(0, trainable=False)
rate = tf.train.exponential_decay(0.1, global_step, 4, 0.5, staircase=True)
descend = tf.train.MomentumOptimizer(rate, 0.9).minimize(loss, global_step=global_step)
averages = tf.train.ExponentialMovingAverage(0.9, global_step)
with tf.control_dependencies([descend]):
    train_op = averages.apply(tf.trainable_variables())

config = tf.ConfigProto(allow_soft_placement=True, log_device_placement=False)
config.gpu_options.allow_growth = True
with tf.Session(config=config) as sess:
    sess.run(tf.global_variables_initializer())
    for step in range(10):
        sess.run(train_op, {x: images, y: labels, keep_prob: 0.8})
        print(step, sess.run(loss, {x: images, y: labels, keep_prob: 1.0}))
    print(sess.run(tf.nn.in_top_k(logits, y, 2), {x: images, y: labels, keep_prob: 1.0}))
    print(net.get_shape(), sess.run(averages.average(tf.trainable_variables()[-1])))

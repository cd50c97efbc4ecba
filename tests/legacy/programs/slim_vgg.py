"""A small VGG in slim, with argument scopes and batch normalization."""

import numpy as np
import tensorflow as tf

slim = tf.contrib.slim
tf.set_random_seed(19)
rng = np.random.RandomState(19)
images = tf.constant(rng.rand(6, 8, 8, 2), tf.float32)
labels = tf.one_hot(rng.randint(3, size=6), 3)


def vgg(inputs, is_training, reuse=None):
    with (
        tf.variable_scope("vgg", reuse=reuse),
        slim.arg_scope(
            [slim.conv2d, slim.fully_connected],
            weights_initializer=tf.truncated_normal_initializer(0.0, 0.3),
            weights_regularizer=slim.l2_regularizer(0.005),
        ),
    ):
        net = slim.conv2d(inputs, 3, [3, 3], scope="conv1")
        net = slim.max_pool2d(net, [2, 2], scope="pool1")
        norm = {"is_training": is_training, "decay": 0.5}
        with slim.arg_scope([slim.conv2d], normalizer_fn=slim.batch_norm, normalizer_params=norm):
            net = slim.conv2d(net, 4, 3, stride=2, scope="conv2")
        net = slim.fully_connected(slim.flatten(net), 8, scope="fc3")
        return slim.fully_connected(net, 3, activation_fn=None, scope="fc4")


tf.losses.softmax_cross_entropy(labels, vgg(images, True))
loss = tf.losses.get_total_loss()
with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
    train_op = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
scores = vgg(images, False, reuse=True)
print([(v.name, v.shape.as_list()) for v in tf.global_variables()])

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(6):
        print(sess.run([loss, train_op])[0])
    print(sess.run(scores)[0])

"""A residual network of tf.layers, with batch normalization, tf.data and metrics."""

import numpy as np
import tensorflow as tf

tf.set_random_seed(2)
rng = np.random.RandomState(2)
images, labels = rng.rand(24, 8, 8, 3).astype(np.float32), rng.randint(3, size=24)

train_set = tf.data.Dataset.from_tensor_slices((images, labels))
train_set = train_set.map(lambda x, y: (tf.image.per_image_standardization(x), y)).batch(8)
test_set = tf.data.Dataset.from_tensor_slices((images[:10], labels[:10])).batch(4).prefetch(1)
iterator = tf.data.Iterator.from_structure(train_set.output_types, train_set.output_shapes)
x, y = iterator.get_next()
training = tf.placeholder_with_default(False, shape=())


def conv(inputs, name):
    net = tf.layers.conv2d(inputs, 4, 3, padding="same", use_bias=False, name=name)
    return tf.layers.batch_normalization(net, momentum=0.8, training=training)


net = tf.nn.relu(conv(x, "stem"))
with tf.variable_scope("block"):
    net = tf.nn.relu(net + conv(tf.nn.leaky_relu(conv(net, "a")), "b"))
net = tf.layers.flatten(tf.layers.max_pooling2d(net, 2, 2))
logits = tf.layers.dense(net, 3, kernel_regularizer=lambda w: 0.01 * tf.nn.l2_loss(w))
tf.losses.softmax_cross_entropy(tf.one_hot(y, 3), logits, label_smoothing=0.1)
loss = tf.losses.get_total_loss()
with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
    train_op = tf.train.MomentumOptimizer(0.02, 0.9, use_nesterov=True).minimize(loss)
accuracy, count = tf.metrics.accuracy(labels=y, predictions=tf.argmax(logits, axis=1))
print([v.name for v in tf.trainable_variables()])

with tf.Session() as sess:
    sess.run(tf.group(tf.global_variables_initializer(), tf.local_variables_initializer()))
    for dataset, fetches in [(train_set, [loss, train_op])] * 2 + [(test_set, [loss, count])]:
        sess.run(iterator.make_initializer(dataset))
        try:
            while True:
                print(sess.run(fetches, {training: dataset is train_set})[0])
        except tf.errors.OutOfRangeError:
            print("accuracy", sess.run(accuracy))

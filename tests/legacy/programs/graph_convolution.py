"""A graph convolutional network (Kipf and Welling, 2017) on sparse inputs."""

import numpy as np
import tensorflow as tf

tf.set_random_seed(18)
rng = np.random.RandomState(18)
edges = np.maximum(np.eye(10), rng.rand(10, 10) > 0.8)
edges /= edges.sum(1, keepdims=True)
nonzero = np.argwhere(edges)

support = tf.sparse_placeholder(tf.float32)
feed = {support: (nonzero, edges[edges > 0], edges.shape)}
words = tf.SparseTensor(nonzero, rng.randint(15, size=len(nonzero)), dense_shape=[10, 10])
table = tf.Variable(tf.random_normal([15, 4]))
features = tf.nn.embedding_lookup_sparse(table, words, None, combiner="mean")
hidden = tf.nn.l2_normalize(tf.sparse_tensor_dense_matmul(support, features), dim=1)
logits = tf.sparse_tensor_dense_matmul(support, tf.matmul(hidden, tf.get_variable("w", [4, 3])))
labels = rng.randint(3, size=10)
losses = tf.nn.softmax_cross_entropy_with_logits_v2(labels=tf.one_hot(labels, 3), logits=logits)
loss = tf.reduce_mean(losses * tf.cast(np.arange(10) < 7, tf.float32))
train_op = tf.train.AdamOptimizer(learning_rate=0.05).minimize(loss)
confusion = tf.confusion_matrix(labels, tf.argmax(logits, 1), 3)
area, update_area = tf.metrics.auc(labels == 0, tf.nn.softmax(logits)[:, 0])

with tf.Session() as sess:
    sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
    for epoch in range(8):
        print("Epoch:", "%04d" % (epoch + 1), "{:.5f}".format(sess.run([train_op, loss], feed)[1]))
    print(*sess.run([confusion, update_area], feed))
    print(sess.run(tf.sparse_tensor_to_dense(words, default_value=-1))[0])
    print(sess.run(tf.edit_distance(words, tf.sparse_retain(words, words.values > 3))))

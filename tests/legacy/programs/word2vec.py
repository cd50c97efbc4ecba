"""Skip-gram word vectors by noise-contrastive estimation, shown to the projector."""

import numpy as np
import tensorflow as tf
from tensorflow.contrib.tensorboard.plugins import projector

rng = np.random.RandomState(7)
corpus = rng.zipf(1.5, 400) % 50

graph = tf.Graph()
with graph.as_default():
    tf.set_random_seed(7)
    centres = tf.placeholder(tf.int32, shape=[32])
    contexts = tf.placeholder(tf.int32, shape=[32, 1])
    with tf.device("/cpu:0"):
        embeddings = tf.Variable(tf.random_uniform([50, 8], -1.0, 1.0), name="embeddings")
        weights = tf.Variable(tf.truncated_normal([50, 8], stddev=8**-0.5))
        biases = tf.Variable(tf.zeros([50]))
    embed = tf.nn.embedding_lookup(embeddings, centres)
    loss = tf.reduce_mean(
        tf.nn.nce_loss(
            weights=weights,
            biases=biases,
            labels=contexts,
            inputs=embed,
            num_sampled=5,
            num_classes=50,
        )
    )
    optimizer = tf.train.GradientDescentOptimizer(0.5).minimize(loss)
    unit = embeddings / tf.sqrt(tf.reduce_sum(tf.square(embeddings), 1, keep_dims=True))
    similarity = tf.matmul(tf.nn.embedding_lookup(unit, [1, 2]), unit, transpose_b=True)
    init = tf.global_variables_initializer()

with tf.Session(graph=graph) as session:
    init.run()
    for step in xrange(10):
        at = np.arange(32) + 32 * step
        feed = {centres: corpus[at], contexts: corpus[at + 1, None]}
        print("loss at step", step, ":", session.run([optimizer, loss], feed_dict=feed)[1])
    print((-similarity.eval()).argsort()[:, 1:5])

    writer = tf.summary.FileWriter("log", session.graph)
    config = projector.ProjectorConfig()
    config.embeddings.add().tensor_name = embeddings.name
    projector.visualize_embeddings(writer, config)
    writer.close()
    print(tf.gfile.GFile("log/projector_config.pbtxt").read())

"""A sentence classifier (Kim, 2014) with flags, a Supervisor and summaries."""

import numpy as np
import tensorflow as tf

flags = tf.app.flags
flags.DEFINE_string("filter_sizes", "2,3", "Comma-separated filter sizes")
flags.DEFINE_integer("num_filters", 3, "Filters of each size")
flags.DEFINE_float("l2_reg_lambda", 0.01, "Weight of the penalty")
flags.DEFINE_boolean("allow_soft_placement", True, "Allow any device")
FLAGS = flags.FLAGS


def main(_):
    tf.set_random_seed(16)
    rng = np.random.RandomState(16)
    words = tf.constant(rng.randint(30, size=(12, 7)))
    labels = tf.one_hot(rng.randint(2, size=12), 2)
    with tf.device("/gpu:0"), tf.name_scope("embedding"):
        table = tf.Variable(tf.random_uniform([30, 5], -1.0, 1.0), name="W")
        embedded = tf.expand_dims(tf.nn.embedding_lookup(table, words), dim=-1)
    pooled = []
    for size in map(int, FLAGS.filter_sizes.split(",")):
        with tf.name_scope("conv-maxpool-%s" % size):
            W = tf.Variable(tf.truncated_normal([size, 5, 1, FLAGS.num_filters], stddev=0.1))
            h = tf.nn.relu(tf.nn.conv2d(embedded, W, [1, 1, 1, 1], "VALID"))
            tf.summary.scalar("sparsity", tf.nn.zero_fraction(h))
            pooled.append(tf.nn.max_pool(h, [1, 8 - size, 1, 1], [1, 1, 1, 1], "VALID"))
    flat = tf.squeeze(tf.concat(pooled, 3), squeeze_dims=[1, 2])
    start = tf.contrib.layers.xavier_initializer()
    penalty = tf.contrib.layers.l2_regularizer(FLAGS.l2_reg_lambda)
    W = tf.get_variable("W", [flat.shape[1], 2], initializer=start, regularizer=penalty)
    losses = tf.nn.softmax_cross_entropy_with_logits(logits=tf.matmul(flat, W), labels=labels)
    loss = tf.reduce_mean(losses) + sum(tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES))
    tf.summary.scalar("loss", loss)
    global_step = tf.Variable(0, name="global_step", trainable=False)
    train_op = tf.train.AdamOptimizer(1e-2).minimize(loss, global_step=global_step)
    merged = tf.summary.merge_all()

    supervisor = tf.train.Supervisor(logdir="runs", summary_op=None, save_model_secs=0)
    config = tf.ConfigProto(allow_soft_placement=FLAGS.allow_soft_placement)
    with supervisor.managed_session(config=config) as sess:
        for _ in range(5):
            summary, _ = sess.run([merged, train_op])
            supervisor.summary_computed(sess, summary)
            values = tf.Summary.FromString(summary).value
            print(
                tf.train.global_step(sess, global_step), [(v.tag, v.simple_value) for v in values]
            )


if __name__ == "__main__":
    tf.app.run()

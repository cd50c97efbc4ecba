"""A stacked LSTM language model with carried state and clipped gradients."""

import numpy as np
import tensorflow as tf

tf.set_random_seed(4)
text = np.array([ord(c) % 13 for c in "the quick brown fox jumps over the lazy dog " * 4])
rows = text[:172].reshape(4, 43)


class Model(object):
    def __init__(self, is_training, steps=7, size=8, vocab=13):
        self.x = tf.placeholder(tf.int32, [4, steps])
        self.y = tf.placeholder(tf.int32, [4, steps])
        cell = tf.contrib.rnn.MultiRNNCell(
            [tf.contrib.rnn.BasicLSTMCell(size, forget_bias=0.0) for _ in range(2)]
        )
        self.initial_state = state = cell.zero_state(4, tf.float32)
        with tf.device("/cpu:0"):
            inputs = tf.nn.embedding_lookup(tf.get_variable("embedding", [vocab, size]), self.x)
        outputs = []
        with tf.variable_scope("RNN"):
            for step in range(steps):
                if step > 0:
                    tf.get_variable_scope().reuse_variables()
                output, state = cell(inputs[:, step, :], state)
                outputs.append(output)
        self.final_state = state
        output = tf.reshape(tf.concat(outputs, 1), [-1, size])
        logits = tf.matmul(output, tf.get_variable("w", [size, vocab])) + tf.get_variable(
            "b", vocab
        )
        losses = tf.contrib.legacy_seq2seq.sequence_loss_by_example(
            [logits], [tf.reshape(self.y, [-1])], [tf.ones([4 * steps])]
        )
        self.cost = tf.reduce_sum(losses) / 4
        self.op = tf.no_op()
        if is_training:
            self.rate = tf.Variable(0.0, trainable=False)
            weights = tf.trainable_variables()
            grads, _ = tf.clip_by_global_norm(tf.gradients(self.cost, weights), 1)
            self.op = tf.train.GradientDescentOptimizer(self.rate).apply_gradients(
                zip(grads, weights)
            )

    def epoch(self, sess):
        state, costs = sess.run(self.initial_state), []
        for start in range(0, 42, 7):
            feed = {self.x: rows[:, start : start + 7], self.y: rows[:, start + 1 : start + 8]}
            for (c, h), value in zip(self.initial_state, state):
                feed[c], feed[h] = value.c, value.h
            found = sess.run({"cost": self.cost, "state": self.final_state, "op": self.op}, feed)
            state = found["state"]
            costs.append(found["cost"])
        return np.exp(np.mean(costs) / 7)


initializer = tf.random_uniform_initializer(-0.3, 0.3)
with tf.name_scope("Train"), tf.variable_scope("Model", reuse=None, initializer=initializer):
    trainer = Model(True)
with tf.name_scope("Valid"), tf.variable_scope("Model", reuse=True):
    validator = Model(False)
print([v.op.name for v in tf.global_variables()])
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for epoch in range(3):
        sess.run(tf.assign(trainer.rate, 0.5**epoch))
        print("perplexity %.3f, then %.3f" % (trainer.epoch(sess), validator.epoch(sess)))

"""A bidirectional GRU tagger over padded sentences from a generator."""

import numpy as np
import tensorflow as tf
from tensorflow.contrib import rnn

tf.set_random_seed(5)


def sentences():
    rng = np.random.RandomState(5)
    for _ in range(12):
        words = rng.randint(1, 20, size=rng.randint(2, 7))
        yield {"words": words, "length": len(words)}, words % 3


shapes = ({"words": tf.TensorShape([None]), "length": []}, [None])
types = ({"words": tf.int32, "length": tf.int32}, tf.int32)
dataset = tf.data.Dataset.from_generator(sentences, types, shapes).repeat(2)
features, tags = dataset.padded_batch(4, shapes).make_one_shot_iterator().get_next()

embedded = tf.contrib.layers.embed_sequence(features["words"], vocab_size=20, embed_dim=6)
outputs, _ = tf.nn.bidirectional_dynamic_rnn(
    rnn.GRUCell(5), rnn.GRUCell(5), embedded, sequence_length=features["length"], dtype=tf.float32
)
hidden = tf.concat(outputs, axis=-1)
logits = tf.layers.dense(hidden, 3)
mask = tf.sequence_mask(features["length"], dtype=tf.float32)
loss = tf.contrib.seq2seq.sequence_loss(logits, tags, mask)
last = tf.gather_nd(hidden, tf.stack([tf.range(tf.shape(tags)[0]), features["length"] - 1], 1))
right = tf.boolean_mask(tf.equal(tf.to_int32(tf.argmax(logits, -1)), tags), tf.cast(mask, tf.bool))
optimizer = tf.train.AdamOptimizer(0.05)
pairs = [(tf.clip_by_norm(g, 1.0), v) for g, v in optimizer.compute_gradients(loss)]
train_op = optimizer.apply_gradients(pairs)

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for step in range(6):
        cost, hits, ends, _ = sess.run([loss, right, last, train_op])
        print(step, cost, hits.sum(), ends.sum())

"""A convolutional network, with batch normalization and dropout, learns real digits.

python examples/mnist_cnn.py
"""

import digits
import numpy as np

import tfmini as tf

BATCH, STEPS = 50, 200


def network(pixels: tf.Tensor, training: tf.Tensor) -> tf.Tensor:
    x = tf.reshape(pixels, [-1, 28, 28, 1])
    for filters in (8, 16):
        x = tf.layers.conv2d(x, filters, 5, use_bias=False)
        x = tf.layers.batch_normalization(x, momentum=0.9, training=training)
        x = tf.layers.max_pooling2d(tf.nn.relu(x), 2, 2)
    x = tf.layers.dense(tf.layers.flatten(x), 64, tf.nn.relu)
    return tf.layers.dense(tf.layers.dropout(x, 0.25, training=training), 10)


def main() -> None:
    train, held_out = digits.load()
    tf.set_random_seed(1)
    pixels, labels = tf.placeholder(tf.float32, [None, 784]), tf.placeholder(tf.int64, [None])
    training = tf.placeholder_with_default(False, [])
    logits = network(pixels, training)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        step = tf.train.AdamOptimizer(0.003).minimize(loss)
    accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), labels), tf.float32))

    rng = np.random.default_rng(1)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for count in range(1, STEPS + 1):
            batch = train.batch(rng, BATCH)
            feeds = {pixels: batch.pixels, labels: batch.labels, training: True}
            value, _ = session.run([loss, step], feeds)
            if count % 50 == 0:
                print(f"step {count}: loss {value:.3f}")
        share = session.run(accuracy, {pixels: held_out.pixels, labels: held_out.labels})
    print(f"held-out accuracy {share:.3f}")


if __name__ == "__main__":
    main()

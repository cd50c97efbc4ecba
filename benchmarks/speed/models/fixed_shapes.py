"""Small models with fixed shapes. They are of many kinds, to keep the tuning general."""

import numpy as np

from benchmarks.speed.models.builder import (
    Fetches,
    Framework,
    Model,
    Tensor,
    Workload,
)


def linear(tf: Framework, m: Model) -> Fetches:
    error = m.dense(m.floats(17, 1), 1, 1) - m.floats(17, 1)
    loss = tf.reduce_sum(tf.pow(error, 2)) / (2 * 17)
    return loss, tf.train.GradientDescentOptimizer(0.01).minimize(loss)


def mlp(tf: Framework, m: Model) -> Fetches:
    x = tf.nn.relu(m.dense(m.floats(128, 784), 784, 512))
    x = tf.nn.relu(m.dense(x, 512, 256))
    loss = m.classify(m.dense(x, 256, 10), 128, 10)
    return loss, tf.train.AdamOptimizer(1e-3).minimize(loss)


def cnn(tf: Framework, m: Model) -> Fetches:
    x = m.floats(64, 28, 28, 1)
    for inputs, outputs in [(1, 32), (32, 64)]:
        x = tf.nn.conv2d(x, m.weights(5, 5, inputs, outputs), [1, 1, 1, 1], "SAME")
        x = tf.nn.relu(tf.nn.bias_add(x, m.weights(outputs, scale=0)))
        x = tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
    x = tf.nn.relu(m.dense(tf.reshape(x, [-1, 7 * 7 * 64]), 7 * 7 * 64, 256))
    loss = m.classify(m.dense(x, 256, 10), 64, 10)
    return loss, tf.train.MomentumOptimizer(1e-3, 0.9).minimize(loss)


def lstm(tf: Framework, m: Model) -> Fetches:
    kernel, bias = m.weights(64 + 128, 4 * 128), m.weights(4 * 128, scale=0)
    h = c = tf.zeros([32, 128])
    for x in tf.unstack(m.floats(32, 20, 64), axis=1):
        i, j, f, o = tf.split(tf.matmul(tf.concat([x, h], 1), kernel) + bias, 4, axis=1)
        c = c * tf.sigmoid(f + 1.0) + tf.sigmoid(i) * tf.tanh(j)
        h = tf.tanh(c) * tf.sigmoid(o)
    loss = m.classify(m.dense(h, 128, 10), 32, 10)
    return loss, tf.train.RMSPropOptimizer(1e-2).minimize(loss)


def wide_deep(tf: Framework, m: Model, rows: int = 1000000) -> Fetches:
    ids = m.input(lambda: m.rng.zipf(1.2, (512, 26)) * 2654435761 % rows)
    clicks = m.input(lambda: m.rng.integers(2, size=(512, 1)).astype(np.float32))
    wide = m.weights(rows, 1, scale=0)
    x = tf.reshape(tf.nn.embedding_lookup(m.weights(rows, 16, scale=0.05), ids), [-1, 26 * 16])
    x = tf.nn.relu(m.dense(tf.nn.relu(m.dense(x, 26 * 16, 128)), 128, 64))
    logits = m.dense(x, 64, 1) + tf.reduce_sum(tf.nn.embedding_lookup(wide, ids), axis=1)
    loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels=clicks, logits=logits))
    deep = [v for v in tf.trainable_variables() if v is not wide]
    parts = [(tf.train.FtrlOptimizer(0.05), [wide]), (tf.train.AdagradOptimizer(0.05), deep)]
    gradients = [optimizer.compute_gradients(loss, variables) for optimizer, variables in parts]
    # Neither optimizer may change a variable while the other's gradients still read it.
    with tf.control_dependencies(
        [getattr(g, "values", g) for pairs in gradients for g, _ in pairs]
    ):
        updates = [part[0].apply_gradients(pairs) for part, pairs in zip(parts, gradients)]
    return loss, tf.group(*updates)


def transfer(tf: Framework, m: Model) -> Fetches:
    """64 MiB of weights go to the worker, and as much gradient comes back."""
    loss = tf.reduce_mean(tf.square(tf.matmul(m.floats(2, 4096), m.weights(4096, 4096))))
    return loss, tf.train.GradientDescentOptimizer(0.1).minimize(loss)


def attention_fixed(tf: Framework, m: Model) -> Fetches:
    """Two transformer blocks: batched products, transposes, softmax and layer normalization."""
    batch, steps, width, heads = 16, 48, 96, 4

    def normalized(x: Tensor) -> Tensor:
        mean, variance = tf.nn.moments(x, [1], keep_dims=True)
        return (x - mean) * tf.rsqrt(variance + 1e-5)

    def by_head(x: Tensor) -> Tensor:
        return tf.transpose(tf.reshape(x, [-1, steps, heads, width // heads]), [0, 2, 1, 3])

    x = tf.reshape(m.floats(batch, steps, width), [-1, width])
    for _ in range(2):
        q, k, v = map(by_head, tf.split(m.dense(x, width, 3 * width), 3, axis=1))
        scores = tf.nn.softmax(tf.matmul(q, k, transpose_b=True) * (width // heads) ** -0.5)
        mixed = tf.reshape(tf.transpose(tf.matmul(scores, v), [0, 2, 1, 3]), [-1, width])
        x = normalized(x + m.dense(mixed, width, width))
        x = normalized(x + m.dense(tf.nn.relu(m.dense(x, width, 2 * width)), 2 * width, width))
    pooled = tf.reduce_mean(tf.reshape(x, [-1, steps, width]), axis=1)
    loss = m.classify(m.dense(pooled, width, 7), batch, 7)
    return loss, tf.train.AdamOptimizer(1e-3).minimize(loss)


def resnet(tf: Framework, m: Model) -> Fetches:
    """Strided 3x3 and 1x1 convolutions, with batch normalization and skip connections."""

    def unit(x: Tensor, size: int, inputs: int, outputs: int, stride: int) -> Tensor:
        x = tf.nn.conv2d(x, m.weights(size, size, inputs, outputs), [1, stride, stride, 1], "SAME")
        scale, offset = tf.Variable(np.ones(outputs, np.float32)), m.weights(outputs, scale=0)
        return tf.nn.fused_batch_norm(x, scale, offset)[0]

    x = tf.nn.relu(unit(m.floats(24, 32, 32, 3), 3, 3, 16, 1))
    for inputs, outputs in [(16, 24), (24, 48)]:
        inner = unit(tf.nn.relu(unit(x, 3, inputs, outputs, 2)), 3, outputs, outputs, 1)
        x = tf.nn.relu(inner + unit(x, 1, inputs, outputs, 2))
    loss = m.classify(m.dense(tf.reduce_mean(x, [1, 2]), 48, 10), 24, 10)
    return loss, tf.train.MomentumOptimizer(1e-2, 0.9).minimize(loss)


def gru_scan(tf: Framework, m: Model) -> Fetches:
    """A recurrence as a loop, with look-ups before it."""
    batch, steps, units = 24, 35, 96
    gates, candidate = m.weights(40 + units, 2 * units), m.weights(40 + units, units)

    def step(h: Tensor, x: Tensor) -> Tensor:
        reset, update = tf.split(tf.sigmoid(tf.matmul(tf.concat([x, h], 1), gates)), 2, axis=1)
        return update * h + (1 - update) * tf.tanh(
            tf.matmul(tf.concat([x, reset * h], 1), candidate)
        )

    words = tf.nn.embedding_lookup(m.weights(5000, 40, scale=0.5), m.ints(5000, batch, steps))
    states = tf.scan(step, tf.transpose(words, [1, 0, 2]), tf.zeros([tf.shape(words)[0], units]))
    loss = m.classify(m.dense(tf.reduce_mean(states, axis=0), units, 5), batch, 5)
    return loss, tf.train.AdagradOptimizer(0.05).minimize(loss)


def long_scan(tf: Framework, m: Model) -> Fetches:
    """A small recurrence over too many steps to unroll."""
    batch, steps, units = 8, 2500, 32
    kernel = m.weights(16 + units, units)

    def step(h: Tensor, x: Tensor) -> Tensor:
        return 0.9 * h + 0.1 * tf.tanh(tf.matmul(tf.concat([x, h], 1), kernel))

    states = tf.scan(
        step, tf.transpose(m.floats(batch, steps, 16), [1, 0, 2]), tf.zeros([batch, units])
    )
    loss = m.classify(m.dense(tf.reduce_mean(states, axis=0), units, 5), batch, 5)
    return loss, tf.train.GradientDescentOptimizer(0.1).minimize(loss)


def vae(tf: Framework, m: Model) -> Fetches:
    """Small layers with many elementwise ops between them."""
    x, noise = tf.sigmoid(m.floats(100, 400)), m.floats(100, 20)
    mean, log_variance = tf.split(m.dense(tf.nn.softplus(m.dense(x, 400, 200)), 200, 40), 2, axis=1)
    logits = m.dense(tf.nn.elu(m.dense(mean + tf.exp(log_variance / 2) * noise, 20, 200)), 200, 400)
    error = tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(labels=x, logits=logits), axis=1)
    divergence = tf.reduce_sum(tf.square(mean) + tf.exp(log_variance) - log_variance - 1, axis=1)
    loss = tf.reduce_mean(error + divergence / 2)
    optimizer = tf.train.AdamOptimizer(1e-3)
    gradients, variables = zip(*optimizer.compute_gradients(loss))
    return loss, optimizer.apply_gradients(
        zip(tf.clip_by_global_norm(gradients, 5.0)[0], variables)
    )


def word2vec(tf: Framework, m: Model) -> Fetches:
    """Negative sampling: nearly all of it is look-ups and sparse updates."""
    words, width = 50_000, 100
    centres = tf.nn.embedding_lookup(m.weights(words, width, scale=0.1), m.ints(words, 256, 1))
    others = tf.nn.embedding_lookup(m.weights(words, width, scale=0.1), m.ints(words, 256, 6))
    signs = np.array([1, -1, -1, -1, -1, -1], np.float32)
    loss = tf.reduce_mean(tf.nn.softplus(-signs * tf.reduce_sum(centres * others, axis=2)))
    with tf.control_dependencies([loss]):
        return loss, tf.train.GradientDescentOptimizer(1.0).minimize(loss)


def wide_deep_10m(tf: Framework, m: Model) -> Fetches:
    return wide_deep(tf, m, rows=10_000_000)


WORKLOADS: dict[str, Workload] = {
    build.__name__: build
    for build in (
        *(linear, mlp, cnn, lstm, wide_deep, wide_deep_10m, transfer),
        *(attention_fixed, resnet, gru_scan, long_scan, vae, word2vec),
    )
}

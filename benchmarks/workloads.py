"""The first models of the benchmarks, and what all of them are built with.

A workload takes the framework and a `Model`, and returns a loss and what else a step runs. Inputs
and initial values come from seeded NumPy generators, so both frameworks must report the same loss.
"""

import itertools

import numpy as np

BATCHES = 4  # feeds rotate, so no step can reuse the work of the one before


class Model:
    """What a workload builds with: seeded variables, and placeholders that bring their own data."""

    def __init__(self, tf):
        self.tf, self.rng = tf, np.random.default_rng(0)
        self.feeds = [{} for _ in range(BATCHES)]
        self.draw = None  # where shapes change: makes one step's feeds from a generator
        self.initial_values = {}
        tf.get_variable_scope().set_initializer(self.initializer())

    def initializer(self, scale=None):
        """For `get_variable`. Values are fed, as if restored: constants would swell the graph."""

        def fed(shape, dtype=None, partition_info=None):
            shape = [int(size) for size in shape]
            placeholder = self.tf.placeholder(self.tf.float32, shape)
            self.initial_values[placeholder] = self._normal(shape, scale)
            return placeholder

        return fed

    def _normal(self, shape, scale=None):
        scale = np.prod(shape[:-1]) ** -0.5 if scale is None else scale
        return self.rng.standard_normal(shape, np.float32) * np.float32(scale)

    def initialize(self, session):
        session.run(self.tf.global_variables_initializer(), self.initial_values)
        self.initial_values.clear()

    def batches(self, seed):
        """Feeds without end, which are the same for the same seed."""
        if self.draw is None:
            return itertools.cycle(self.feeds)
        return map(self.draw, itertools.repeat(np.random.default_rng(seed)))

    def weights(self, *shape, scale=None):
        return self.tf.Variable(self._normal(shape, scale))

    def table(self, name, rows, width, scale=0.5):
        return self.tf.get_variable(name, [rows, width], initializer=self.initializer(scale))

    def input(self, draw):
        batches = [draw() for _ in self.feeds]
        placeholder = self.tf.placeholder(batches[0].dtype, [None, *batches[0].shape[1:]])
        for feed, batch in zip(self.feeds, batches):
            feed[placeholder] = batch
        return placeholder

    def floats(self, *shape):
        return self.input(lambda: self.rng.standard_normal(shape, np.float32))

    def ints(self, below, *shape):
        return self.input(lambda: self.rng.integers(below, size=shape))

    def dense(self, x, inputs, outputs):
        product = self.tf.matmul(x, self.weights(inputs, outputs))
        return self.tf.nn.bias_add(product, self.weights(outputs, scale=0))

    def classify(self, logits, batch, classes):
        losses = self.tf.nn.sparse_softmax_cross_entropy_with_logits(
            labels=self.ints(classes, batch), logits=logits
        )
        return self.tf.reduce_mean(losses)


def linear(tf, m):
    error = m.dense(m.floats(17, 1), 1, 1) - m.floats(17, 1)
    loss = tf.reduce_sum(tf.pow(error, 2)) / (2 * 17)
    return loss, tf.train.GradientDescentOptimizer(0.01).minimize(loss)


def mlp(tf, m):
    x = tf.nn.relu(m.dense(m.floats(128, 784), 784, 512))
    x = tf.nn.relu(m.dense(x, 512, 256))
    loss = m.classify(m.dense(x, 256, 10), 128, 10)
    return loss, tf.train.AdamOptimizer(1e-3).minimize(loss)


def cnn(tf, m):
    x = m.floats(64, 28, 28, 1)
    for inputs, outputs in [(1, 32), (32, 64)]:
        x = tf.nn.conv2d(x, m.weights(5, 5, inputs, outputs), [1, 1, 1, 1], "SAME")
        x = tf.nn.relu(tf.nn.bias_add(x, m.weights(outputs, scale=0)))
        x = tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
    x = tf.nn.relu(m.dense(tf.reshape(x, [-1, 7 * 7 * 64]), 7 * 7 * 64, 256))
    loss = m.classify(m.dense(x, 256, 10), 64, 10)
    return loss, tf.train.MomentumOptimizer(1e-3, 0.9).minimize(loss)


def lstm(tf, m):
    kernel, bias = m.weights(64 + 128, 4 * 128), m.weights(4 * 128, scale=0)
    h = c = tf.zeros([32, 128])
    for x in tf.unstack(m.floats(32, 20, 64), axis=1):
        i, j, f, o = tf.split(tf.matmul(tf.concat([x, h], 1), kernel) + bias, 4, axis=1)
        c = c * tf.sigmoid(f + 1.0) + tf.sigmoid(i) * tf.tanh(j)
        h = tf.tanh(c) * tf.sigmoid(o)
    loss = m.classify(m.dense(h, 128, 10), 32, 10)
    return loss, tf.train.RMSPropOptimizer(1e-2).minimize(loss)


def wide_deep(tf, m, rows=1_000_000):
    ids = m.input(lambda: m.rng.zipf(1.2, (512, 26)) * 2654435761 % rows)
    clicks = m.input(lambda: m.rng.integers(2, size=(512, 1)).astype(np.float32))
    wide = m.weights(rows, 1, scale=0)
    x = tf.reshape(tf.nn.embedding_lookup(m.weights(rows, 16, scale=0.05), ids), [-1, 26 * 16])
    x = tf.nn.relu(m.dense(tf.nn.relu(m.dense(x, 26 * 16, 128)), 128, 64))
    logits = m.dense(x, 64, 1) + tf.reduce_sum(tf.nn.embedding_lookup(wide, ids), axis=1)
    loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels=clicks, logits=logits))
    deep = [v for v in tf.trainable_variables() if v is not wide]
    return loss, tf.group(
        *_apply_together(
            tf,
            loss,
            (tf.train.FtrlOptimizer(0.05), [wide]),
            (tf.train.AdagradOptimizer(0.05), deep),
        )
    )


def _apply_together(tf, loss, *parts):
    gradients = [optimizer.compute_gradients(loss, variables) for optimizer, variables in parts]
    ready = [getattr(g, "values", g) for pairs in gradients for g, _ in pairs]
    with tf.control_dependencies(ready):
        return [part[0].apply_gradients(pairs) for part, pairs in zip(parts, gradients)]


def transfer(tf, m):
    """64 MiB of weights go to the worker, and as much gradient comes back."""
    loss = tf.reduce_mean(tf.square(tf.matmul(m.floats(2, 4096), m.weights(4096, 4096))))
    return loss, tf.train.GradientDescentOptimizer(0.1).minimize(loss)


WORKLOADS = {f.__name__: f for f in (linear, mlp, cnn, lstm, wide_deep, transfer)}

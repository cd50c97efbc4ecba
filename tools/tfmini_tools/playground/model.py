"""The playground's data and network. An exported script holds the source of all that is here."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import tfmini as tf
from tfmini_tools.playground.choices import Array, Random


def make_data(
    data_set: Callable[..., tuple[Array, Array]], noise: float, train_share: float, random: Random
) -> list[tuple[Array, Array]]:
    """The points and labels to train on, and those to test on."""
    points, labels = data_set(random, 500)
    points = points + random.normal(0, 2 * noise, points.shape)
    train, test = np.split(random.permutation(len(points)), [round(train_share * len(points))])
    return [(points[part], labels[part].astype(np.float32)) for part in (train, test)]


def as_inputs(points: Array, features: Sequence[Callable[[Array], Array]]) -> Array:
    """A row for each point, and a column for each feature."""
    return np.stack([feature(points) for feature in features], axis=1).astype(np.float32)


def batches(count: int, size: int, random: Random) -> Iterator[Array]:
    """One epoch: every row once, in a new order."""
    order = random.permutation(count)
    return (order[start : start + size] for start in range(0, count, size))


class Network:
    """Dense layers of the given sizes, from the inputs to one output. Labels are from -1 to 1."""

    def __init__(
        self,
        sizes: Sequence[int],
        activation: Callable[[tf.Tensor], tf.Tensor],
        optimizer: Callable[[tf.Tensor], tf.train.Optimizer],
        is_regression: bool,
        workers: Sequence[str],
        random: Random,
    ) -> None:
        self.activation, self.is_regression = activation, is_regression
        self.inputs = tf.placeholder(tf.float32, [None, sizes[0]], "inputs")
        self.labels = tf.placeholder(tf.float32, [None], "labels")
        self.rate = tf.placeholder(tf.float32, [], "learning_rate")
        self.l1 = tf.placeholder(tf.float32, [], "l1")
        self.l2 = tf.placeholder(tf.float32, [], "l2")

        self.weights: list[Any] = []
        self.biases: list[Any] = []
        for layer, (fan_in, fan_out) in enumerate(itertools.pairwise(sizes), 1):
            start = random.uniform(-1, 1, (fan_in, fan_out)) * np.sqrt(3 / fan_in)
            start *= 0.4 if layer == 1 else 1  # the inputs are far larger than a neuron's output
            with tf.name_scope(f"layer_{layer}"):
                self.weights.append(tf.Variable(start, dtype=tf.float32, name="weights"))
                self.biases.append(tf.Variable(tf.fill([fan_out], 0.1), name="biases"))

        with tf.name_scope("evaluate"):
            *self.neurons, score = self.forward(self.inputs)
            self.losses = self.loss(score, self.labels)
            self.output = score if is_regression else tf.tanh(score / 2)

        # Each worker takes its share of the rows of a batch.
        sums = []
        for index, worker in enumerate(workers):
            with tf.device(worker), tf.name_scope(f"share_{index}"):
                rows = slice(index, None, len(workers))
                score = self.forward(self.inputs[rows])[-1]
                sums.append(tf.reduce_sum(self.loss(score, self.labels[rows])))
        with tf.name_scope("objective"):
            objective = tf.add_n(sums) / tf.cast(tf.size(self.labels), tf.float32)
            for weights in self.weights:
                objective += tf.reduce_sum(
                    self.l1 * tf.abs(weights) + self.l2 / 2 * weights * weights
                )
        step = tf.train.get_or_create_global_step()
        self.train = optimizer(self.rate).minimize(
            objective, step, colocate_gradients_with_ops=True
        )

    def forward(self, values: tf.Tensor) -> list[tf.Tensor]:
        """What each hidden layer gives, and then the output's score for each row."""
        layers = []
        for weights, biases in zip(self.weights[:-1], self.biases[:-1]):
            values = self.activation(tf.matmul(values, weights) + biases)
            layers.append(values)
        return [*layers, tf.reshape(tf.matmul(values, self.weights[-1]) + self.biases[-1], [-1])]

    def loss(self, score: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """For each row: half the squared error, or for two classes the cross-entropy."""
        if self.is_regression:
            return tf.square(score - labels) / 2
        return tf.nn.softplus(-labels * score)

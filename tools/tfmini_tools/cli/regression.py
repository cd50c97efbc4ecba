"""The demo's model: a straight line through 17 points, and the published run to compare with."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

import tfmini as tf


class Row(NamedTuple):
    step: int
    loss: float
    weight: float
    bias: float


class Regression:
    """Builds the graph. The variables go on `ps`, and each of `workers` takes some points."""

    def __init__(self, ps: str = "", workers: Sequence[str] = ("",)) -> None:
        published = json.loads(resources.files(__package__).joinpath("regression.json").read_text())
        self.published = [Row(*row) for row in published["rows"]]
        self.tolerance: float = published["tolerance"]
        xs, ys = (np.array_split(published[name], len(workers)) for name in ("x", "y"))

        with tf.device(ps):
            self.weight = tf.Variable(published["initial_W"], name="W")
            self.bias = tf.Variable(published["initial_b"], name="b")
        self.feeds: dict[Any, Any] = {}
        sums = []
        for worker, own_x, own_y in zip(workers, xs, ys):
            with tf.device(worker):
                x, y = (tf.placeholder(tf.float32, [len(own_x)], name) for name in ("x", "y"))
                sums.append(tf.reduce_sum(tf.pow(x * self.weight + self.bias - y, 2)))
            self.feeds |= {x: own_x, y: own_y}
        with tf.device(workers[0]):
            self.loss = tf.add_n(sums) / (2 * len(published["x"]))
        optimizer = tf.train.GradientDescentOptimizer(published["learning_rate"])
        self.step = optimizer.minimize(self.loss, colocate_gradients_with_ops=True)
        self.initializer = tf.global_variables_initializer()

    def train(self, session: tf.Session) -> Iterator[Row]:
        """Gives a row at each moment at which the published run printed one."""
        session.run(self.initializer)
        updates, last = 0, self.published[-1].step
        for row in self.published:
            while updates < min(row.step + 1, last):
                session.run(self.step, self.feeds)
                updates += 1
            values = session.run([self.loss, self.weight, self.bias], self.feeds)
            yield Row(row.step, *map(float, values))


def distance(ours: Row, published: Row) -> float:
    """The largest difference between two rows, or NaN if either has one."""
    return float(np.abs(np.subtract(ours, published)).max())

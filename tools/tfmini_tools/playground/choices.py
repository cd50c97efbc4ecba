"""The data sets, features and optimizers to choose from.

An exported script holds the source of those that were chosen, so each stands alone and is written
for a learner to read. Its docstring is its label on the page.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import tfmini as tf

Array = np.ndarray[Any, Any]
Random = np.random.Generator


def circle(random: Random, count: int) -> tuple[Array, Array]:
    """Circle"""
    inside = np.arange(count) % 2 == 0
    radius = np.where(inside, random.uniform(0, 2.4, count), random.uniform(3.6, 5.2, count))
    angle = random.uniform(0, 2 * np.pi, count)
    return np.c_[radius * np.cos(angle), radius * np.sin(angle)], np.where(inside, 1, -1)


def xor(random: Random, count: int) -> tuple[Array, Array]:
    """XOR"""
    signs = random.choice([-1, 1], (count, 2))
    return signs * random.uniform(0.3, 5.3, (count, 2)), signs[:, 0] * signs[:, 1]


def clusters(random: Random, count: int) -> tuple[Array, Array]:
    """Clusters"""
    labels = np.where(np.arange(count) % 2 == 0, 1, -1)
    return random.normal(2.3 * labels[:, None], 1.0, (count, 2)), labels


def spiral(random: Random, count: int) -> tuple[Array, Array]:
    """Spiral"""
    labels = np.where(np.arange(count) % 2 == 0, 1, -1)
    radius = np.linspace(0.3, 5.4, count)
    angle = 2 * radius + np.pi * (labels < 0)
    return np.c_[radius * np.cos(angle), radius * np.sin(angle)], labels


def plane(random: Random, count: int) -> tuple[Array, Array]:
    """Plane"""
    points = random.uniform(-5.7, 5.7, (count, 2))
    return points, points @ [0.11, 0.06]


def hills(random: Random, count: int) -> tuple[Array, Array]:
    """Hills"""
    points = random.uniform(-5.7, 5.7, (count, 2))
    return points, np.sin(0.8 * points[:, 0]) * np.sin(0.5 * points[:, 1])


def x(points: Array) -> Array:
    """x"""
    return points[:, 0]


def y(points: Array) -> Array:
    """y"""
    return points[:, 1]


def x_squared(points: Array) -> Array:
    """x²"""
    return np.asarray(points[:, 0] ** 2 / 6)


def y_squared(points: Array) -> Array:
    """y²"""
    return np.asarray(points[:, 1] ** 2 / 6)


def xy(points: Array) -> Array:
    """xy"""
    return np.asarray(points[:, 0] * points[:, 1] / 6)


def sin_x(points: Array) -> Array:
    """sin x"""
    return np.asarray(np.sin(points[:, 0]))


def sin_y(points: Array) -> Array:
    """sin y"""
    return np.asarray(np.sin(points[:, 1]))


def sgd(rate: tf.Tensor) -> tf.train.Optimizer:
    """Gradient descent"""
    return tf.train.GradientDescentOptimizer(rate)


def momentum(rate: tf.Tensor) -> tf.train.Optimizer:
    """Momentum"""
    return tf.train.MomentumOptimizer(rate, momentum=0.9)


def adam(rate: tf.Tensor) -> tf.train.Optimizer:
    """Adam"""
    return tf.train.AdamOptimizer(rate)


def rmsprop(rate: tf.Tensor) -> tf.train.Optimizer:
    """RMSProp"""
    return tf.train.RMSPropOptimizer(rate)


def adagrad(rate: tf.Tensor) -> tf.train.Optimizer:
    """Adagrad"""
    return tf.train.AdagradOptimizer(rate)


def adagrad_da(rate: tf.Tensor) -> tf.train.Optimizer:
    """Adagrad DA"""
    return tf.train.AdagradDAOptimizer(rate, tf.train.get_or_create_global_step())


def adadelta(rate: tf.Tensor) -> tf.train.Optimizer:
    """Adadelta"""
    return tf.train.AdadeltaOptimizer(rate, epsilon=1e-4)


def ftrl(rate: tf.Tensor) -> tf.train.Optimizer:
    """FTRL"""
    return tf.train.FtrlOptimizer(rate)


def proximal_sgd(rate: tf.Tensor) -> tf.train.Optimizer:
    """Proximal descent"""
    return tf.train.ProximalGradientDescentOptimizer(rate)


def proximal_adagrad(rate: tf.Tensor) -> tf.train.Optimizer:
    """Proximal Adagrad"""
    return tf.train.ProximalAdagradOptimizer(rate)


class Activation(NamedTuple):
    label: str
    path: str  # under `tf`


def _by_name(*functions: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    return {function.__name__: function for function in functions}


REGRESSIONS = _by_name(plane, hills)
DATA_SETS = _by_name(circle, xor, clusters, spiral) | REGRESSIONS
FEATURES = _by_name(x, y, x_squared, y_squared, xy, sin_x, sin_y)
OPTIMIZERS = _by_name(
    sgd,
    momentum,
    adam,
    rmsprop,
    adagrad,
    adagrad_da,
    adadelta,
    ftrl,
    proximal_sgd,
    proximal_adagrad,
)
ACTIVATIONS = {
    "tanh": Activation("Tanh", "nn.tanh"),
    "relu": Activation("ReLU", "nn.relu"),
    "sigmoid": Activation("Sigmoid", "nn.sigmoid"),
    "elu": Activation("ELU", "nn.elu"),
    "linear": Activation("Linear", "identity"),
}

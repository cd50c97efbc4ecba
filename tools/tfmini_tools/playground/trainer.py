"""One learner's network in a session of its own: it trains, and says what there is to draw."""

from __future__ import annotations

import base64
import math
import time
from collections import deque
from operator import attrgetter
from typing import Any

import numpy as np

import tfmini as tf
from tfmini_tools.playground import choices
from tfmini_tools.playground.choices import Array
from tfmini_tools.playground.model import Network, as_inputs, batches, make_data
from tfmini_tools.playground.settings import Settings

EXTENT = 6.0  # the page shows the plane from -EXTENT to EXTENT
PIXELS = 48  # along each side of a picture

_CENTRES = (np.arange(PIXELS) + 0.5) / PIXELS * 2 * EXTENT - EXTENT
GRID = np.stack(np.meshgrid(_CENTRES, _CENTRES[::-1]), axis=-1).reshape(-1, 2)  # top row first


class Trainer:
    def __init__(self, settings: Settings, target: str = "") -> None:
        self.settings = settings
        self.steps = 0
        self._random = np.random.default_rng(settings.seed)
        self._rows_seen = 0
        self._batches: deque[Array] = deque()
        data_set = choices.DATA_SETS[settings.data]
        self._parts = make_data(data_set, settings.noise / 100, settings.split / 100, self._random)
        features = [choices.FEATURES[name] for name in settings.features]
        (train_points, self._labels), (test_points, test_labels) = self._parts
        self._inputs = as_inputs(train_points, features)
        on_ps = tf.train.replica_device_setter(ps_tasks=1) if target else None
        with tf.Graph().as_default() as graph, tf.device(on_ps):
            self._network = Network(
                settings.sizes,
                attrgetter(choices.ACTIVATIONS[settings.activation].path)(tf),
                choices.OPTIMIZERS[settings.optimizer],
                settings.is_regression,
                settings.workers,
                self._random,
            )
            initialize = tf.global_variables_initializer()
        # One step evaluates the training points, the test points and the pictures' pixels.
        self._all_labels = np.concatenate(
            [self._labels, test_labels, np.zeros(len(GRID), np.float32)]
        )
        self._all_inputs = as_inputs(np.concatenate([train_points, test_points, GRID]), features)
        # Isolated, since every learner's variables have the same names and may share a ps.
        self._session = tf.Session(target, graph, tf.ConfigProto(isolate_session_state=True))
        self._session.run(initialize)

    def train(self, seconds: float = math.inf) -> None:
        """Trains to the end of the epoch, or until the time is up."""
        deadline = time.monotonic() + seconds
        if not self._batches:
            self._batches += batches(len(self._labels), self.settings.batch, self._random)
        while self._batches:
            rows = self._batches.popleft()
            self._session.run(self._network.train, self._feeds(rows))
            self._rows_seen += len(rows)
            self.steps += 1
            if time.monotonic() > deadline:
                return

    def frame(self) -> dict[str, Any]:
        """The losses, the weights, and a picture of each neuron and of the output."""
        net = self._network
        losses, output, neurons, weights, biases = self._session.run(
            [net.losses, net.output, net.neurons, net.weights, net.biases],
            {net.inputs: self._all_inputs, net.labels: self._all_labels},
        )
        train, test = slice(len(self._labels)), slice(len(self._labels), -len(GRID))
        is_right = (output > 0) == (self._all_labels > 0)
        columns = [*(layer[-len(GRID) :].T for layer in neurons), output[None, -len(GRID) :]]
        with np.errstate(all="ignore"):  # a rate that is too high is part of the lesson
            mean_losses = np.array([losses[train].mean(), losses[test].mean()])
        return {
            "epoch": self._rows_seen / len(self._labels),
            "steps": self.steps,
            "losses": _plain(mean_losses) if np.isfinite(mean_losses).all() else None,
            "accuracy": None if net.is_regression else float(is_right[test].mean()),
            "weights": [_plain(layer) for layer in weights],
            "biases": [_plain(layer) for layer in biases],
            "pictures": pictures(np.concatenate(columns)),
        }

    def points(self) -> list[Any]:
        """For training and for testing: rows of x, y and the label."""
        return [np.c_[points, labels].round(3).tolist() for points, labels in self._parts]

    def plan_page(self) -> str:
        """The page that shows how the master cuts up one training step."""
        feeds = self._feeds(np.arange(self.settings.batch))
        page: str = tf.explain(self._session, self._network.train, feeds).html()
        return page

    def close(self) -> None:
        self._session.close()

    def _feeds(self, rows: Array) -> dict[tf.Tensor, Any]:
        net, settings = self._network, self.settings
        return {
            net.inputs: self._inputs[rows],
            net.labels: self._labels[rows],
            net.rate: settings.rate,
            net.l1: settings.penalty_of("l1"),
            net.l2: settings.penalty_of("l2"),
        }


def pictures(values: Array) -> str:
    """Rows of pixels as base64, with a byte for each: 0 for -1 and below, 254 for 1 and above."""
    levels = np.rint(127 * (np.clip(np.nan_to_num(values), -1, 1) + 1))
    return base64.b64encode(levels.astype(np.uint8).tobytes()).decode()


def _plain(values: Array) -> Any:
    return np.nan_to_num(values).tolist()

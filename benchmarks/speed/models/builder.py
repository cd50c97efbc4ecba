"""What every workload is built with.

A workload takes the framework and a `Model`, and returns a loss and what else a step runs. Inputs
and initial values come from seeded NumPy generators, so both frameworks must report the same loss.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, SupportsInt, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Each of these is tfmini's in one process, and TensorFlow's in another.
Framework: TypeAlias = Any
Session: TypeAlias = Any
Tensor: TypeAlias = Any

Array = NDArray[Any]
Feeds = dict[Tensor, Any]
Fetches = tuple[Tensor, Tensor]
Workload = Callable[[Framework, "Model"], Fetches]

BATCHES = 4  # feeds rotate, so no step can reuse the work of the one before


class Model:
    """What a workload builds with: seeded variables, and placeholders that bring their own data."""

    def __init__(self, tf: Framework) -> None:
        self.tf, self.rng = tf, np.random.default_rng(0)
        self.feeds: list[Feeds] = [{} for _ in range(BATCHES)]
        # A workload whose shapes change sets this, to make each step's feeds.
        self.draw: Callable[[np.random.Generator], Feeds] | None = None
        self.initial_values: Feeds = {}
        tf.get_variable_scope().set_initializer(self.initializer())

    def initializer(self, scale: float | None = None) -> Callable[..., Tensor]:
        """For `get_variable`. Values are fed, as if restored: constants would swell the graph."""

        def fed(
            shape: Sequence[SupportsInt], dtype: object = None, partition_info: object = None
        ) -> Tensor:
            sizes = [int(size) for size in shape]
            placeholder = self.tf.placeholder(self.tf.float32, sizes)
            self.initial_values[placeholder] = self._normal(sizes, scale)
            return placeholder

        return fed

    def _normal(self, shape: Sequence[int], scale: float | None = None) -> Array:
        scale = np.prod(shape[:-1]) ** -0.5 if scale is None else scale
        return self.rng.standard_normal(shape, np.float32) * np.float32(scale)

    def initialize(self, session: Session) -> None:
        session.run(self.tf.global_variables_initializer(), self.initial_values)
        self.initial_values.clear()

    def batches(self, seed: int) -> Iterator[Feeds]:
        """Feeds without end, which are the same for the same seed."""
        if self.draw is None:
            return itertools.cycle(self.feeds)
        return map(self.draw, itertools.repeat(np.random.default_rng(seed)))

    def weights(self, *shape: int, scale: float | None = None) -> Tensor:
        return self.tf.Variable(self._normal(shape, scale))

    def table(self, name: str, rows: int, width: int, scale: float = 0.5) -> Tensor:
        return self.tf.get_variable(name, [rows, width], initializer=self.initializer(scale))

    def input(self, draw: Callable[[], Array]) -> Tensor:
        batches = [draw() for _ in self.feeds]
        placeholder = self.tf.placeholder(batches[0].dtype, [None, *batches[0].shape[1:]])
        for feed, batch in zip(self.feeds, batches):
            feed[placeholder] = batch
        return placeholder

    def floats(self, *shape: int) -> Tensor:
        return self.input(lambda: self.rng.standard_normal(shape, np.float32))

    def ints(self, below: int, *shape: int) -> Tensor:
        return self.input(lambda: self.rng.integers(below, size=shape))

    def dense(self, x: Tensor, inputs: int, outputs: int) -> Tensor:
        product = self.tf.matmul(x, self.weights(inputs, outputs))
        return self.tf.nn.bias_add(product, self.weights(outputs, scale=0))

    def classify(self, logits: Tensor, batch: int, classes: int) -> Tensor:
        losses = self.tf.nn.sparse_softmax_cross_entropy_with_logits(
            labels=self.ints(classes, batch), logits=logits
        )
        return self.tf.reduce_mean(losses)

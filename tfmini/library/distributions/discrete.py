"""Distributions over classes, given by logits or by probabilities."""

from typing import Any

from tfmini.framework.build import TensorLike, convert_to_tensor
from tfmini.framework.tensor import Operation, Tensor
from tfmini.framework.tensor_shape import TensorShape
from tfmini.library.distributions.base import NOT_REPARAMETERIZED, Distribution, checked
from tfmini.library.distributions.divergence import RegisterKL
from tfmini.library.nn.activations import log_softmax, softmax, softplus
from tfmini.library.nn.cross_entropy import (
    sigmoid_cross_entropy_with_logits,
    sparse_softmax_cross_entropy_with_logits,
)
from tfmini.ops.debugging.asserts import (
    assert_equal,
    assert_less_equal,
    assert_near,
    assert_non_negative,
)
from tfmini.ops.dense import array, math, random
from tfmini_core import dtypes


def _the_one_given(logits: TensorLike, probs: TensorLike) -> Tensor:
    if (logits is None) == (probs is None):
        raise ValueError("give either logits or probs, and not both")
    if probs is None:
        return convert_to_tensor(logits, name="logits")
    return convert_to_tensor(probs, name="probs")


def _at_most_one(x: Tensor) -> Operation:
    return assert_less_equal(x, array.ones_like(x))


def _whole(x: Tensor) -> Operation:
    return assert_equal(x, math.round(x), message="a class must be a whole number")


def sums_to_one(x: Tensor) -> Operation:
    total = math.reduce_sum(x, -1)
    return assert_near(total, array.ones_like(total), message="the last axis must sum to 1")


class Bernoulli(Distribution):
    """1 with probability `probs`, which is `sigmoid(logits)`, and otherwise 0."""

    def __init__(
        self,
        logits: TensorLike = None,
        probs: TensorLike = None,
        dtype: Any = dtypes.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        x = _the_one_given(logits, probs)
        if probs is None:
            self.logits, self.probs = x, math.sigmoid(x)
        else:
            self.probs = checked(x, validate_args, assert_non_negative, _at_most_one)
            self.logits = math.log(self.probs) - math.log1p(-self.probs)
        given = {"logits": logits, "probs": probs, "dtype": dtype}
        super().__init__(
            dtype, NOT_REPARAMETERIZED, validate_args, allow_nan_stats, given, [x], name
        )

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        u = random.random_uniform(self._draws_shape(n), dtype=self.probs.dtype, seed=seed)
        return math.cast(u < self.probs, self.dtype)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = math.cast(x, self.logits.dtype)
        x = checked(x, self.validate_args, assert_non_negative, _at_most_one, _whole)
        labels, logits = x + array.zeros_like(self.logits), self.logits + array.zeros_like(x)
        return -sigmoid_cross_entropy_with_logits(labels, logits)

    def _entropy(self) -> Tensor:
        return self.logits * math.sigmoid(-self.logits) + softplus(-self.logits)

    def _mean(self) -> Tensor:
        return self.probs

    def _variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def _mode(self) -> Tensor:
        return math.cast(self.probs > 0.5, self.dtype)


@RegisterKL(Bernoulli, Bernoulli)
def _bernoulli_kl(a: Bernoulli, b: Bernoulli, name: str | None = None) -> Tensor:
    def outcome(ours: Tensor, theirs: Tensor) -> Tensor:
        return math.sigmoid(ours) * (math.log_sigmoid(ours) - math.log_sigmoid(theirs))

    return outcome(a.logits, b.logits) + outcome(-a.logits, -b.logits)


class Categorical(Distribution):
    """One of the classes along the last axis of `probs`, which is `softmax(logits)`."""

    def __init__(
        self,
        logits: TensorLike = None,
        probs: TensorLike = None,
        dtype: Any = dtypes.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        x = _the_one_given(logits, probs)
        if probs is None:
            self.logits, self.probs = x, softmax(x)
        else:
            self.probs = checked(x, validate_args, assert_non_negative, sums_to_one)
            self.logits = math.log(self.probs)
        self.event_size = array.shape(x)[-1]
        given = {"logits": logits, "probs": probs, "dtype": dtype}
        super().__init__(
            dtype, NOT_REPARAMETERIZED, validate_args, allow_nan_stats, given, [x], name
        )

    def _batch_shape(self) -> TensorShape:
        return self.logits.shape[:-1]

    def _batch_shape_tensor(self) -> Tensor:
        return array.shape(self.logits)[:-1]

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        draws = random.categorical(array.reshape(self.logits, [-1, self.event_size]), n, seed=seed)
        return math.cast(array.reshape(array.transpose(draws), self._draws_shape(n)), self.dtype)

    def _classes(self, x: Tensor) -> Tensor:
        return math.to_int32(checked(x, self.validate_args, _whole))

    def _log_prob(self, x: Tensor) -> Tensor:
        labels, logits = self._classes(x), self.logits
        if not (labels.shape.is_fully_defined() and labels.shape == self.batch_shape):
            labels += array.zeros(self._batch_shape_tensor(), dtypes.int32)
            logits += array.zeros_like(labels, logits.dtype)[..., None]
        return -sparse_softmax_cross_entropy_with_logits(labels, logits)

    def _cdf(self, x: Tensor) -> Tensor:
        # TensorFlow leaves out the class `x` itself.
        before = array.range(self.event_size) < self._classes(x)[..., None]
        return math.reduce_sum(math.where_v2(before, self.probs, 0), -1)

    def _entropy(self) -> Tensor:
        return -math.reduce_sum(math.multiply_no_nan(log_softmax(self.logits), self.probs), -1)

    def _mode(self) -> Tensor:
        return math.cast(math.argmax(self.logits, -1), self.dtype)


@RegisterKL(Categorical, Categorical)
def _categorical_kl(a: Categorical, b: Categorical, name: str | None = None) -> Tensor:
    log_ratio = log_softmax(a.logits) - log_softmax(b.logits)
    return math.reduce_sum(math.multiply_no_nan(log_ratio, softmax(a.logits)), -1)

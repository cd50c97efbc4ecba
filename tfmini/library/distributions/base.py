"""What every distribution offers. A subclass supplies the formulas, as methods like `_log_prob`."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tfmini.framework.build import TensorLike, convert_to_tensor, op_scope
from tfmini.framework.static_value import partial_value
from tfmini.framework.tensor import Operation, Tensor
from tfmini.framework.tensor_shape import TensorShape
from tfmini.library.distributions.divergence import kl_divergence
from tfmini.ops.basic import identity
from tfmini.ops.debugging.asserts import assert_equal
from tfmini.ops.dense import array, math
from tfmini_core import dtypes
from tfmini_core.dtypes import DType


class ReparameterizationType(enum.Enum):
    """Whether gradients flow from a sample to the distribution's parameters."""

    FULLY_REPARAMETERIZED = enum.auto()
    NOT_REPARAMETERIZED = enum.auto()


FULLY_REPARAMETERIZED = ReparameterizationType.FULLY_REPARAMETERIZED
NOT_REPARAMETERIZED = ReparameterizationType.NOT_REPARAMETERIZED


def checked(x: Tensor, enabled: bool, *checks: Callable[[Tensor], Operation]) -> Tensor:
    """`x`, after the assertions that `checks` build if they are `enabled`."""
    if not enabled:
        return x
    with x.graph.control_dependencies([check(x) for check in checks]):
        result: Tensor = identity(x)
        return result


class Distribution:
    """A batch of distributions. A sample's shape is `sample_shape + batch_shape + event_shape`.

    validate_args: checks the parameters and values in every run, at some cost.
    allow_nan_stats: an undefined statistic is NaN, and not an error.
    """

    def __init__(
        self,
        dtype: Any,
        reparameterization_type: ReparameterizationType,
        validate_args: bool,
        allow_nan_stats: bool,
        parameters: dict[str, Any] | None = None,
        graph_parents: Sequence[Tensor] | None = None,
        name: str | None = None,
    ) -> None:
        self.dtype: DType = dtypes.as_dtype(dtype).base_dtype
        self.reparameterization_type = reparameterization_type
        self.validate_args = validate_args
        self.allow_nan_stats = allow_nan_stats
        self.parameters = {
            **(parameters or {}),
            "validate_args": validate_args,
            "allow_nan_stats": allow_nan_stats,
            "name": name,
        }
        self._graph_parents = list(graph_parents or ())
        with op_scope(name, type(self).__name__, self._graph_parents) as scope:
            self.name = scope

    def copy(self, **changes: Any) -> Distribution:
        """The same distribution, with some of the constructor's arguments replaced."""
        return type(self)(**{**self.parameters, **changes})

    @contextmanager
    def _scope(self, name: str) -> Iterator[None]:
        with op_scope(self.name, "", self._graph_parents), op_scope(name, ""):
            yield

    def _statistic(self, name: str, formula: Callable[[], Tensor]) -> Tensor:
        with self._scope(name):
            return formula()

    def _at(self, name: str, formula: Callable[[Tensor], Tensor], value: TensorLike) -> Tensor:
        with self._scope(name):
            return formula(convert_to_tensor(value, name="value", preferred_dtype=self.dtype))

    def batch_shape_tensor(self, name: str = "batch_shape_tensor") -> Tensor:
        return self._statistic(name, self._batch_shape_tensor)

    def event_shape_tensor(self, name: str = "event_shape_tensor") -> Tensor:
        return self._statistic(name, self._event_shape_tensor)

    @property
    def batch_shape(self) -> TensorShape:
        return self._batch_shape()

    @property
    def event_shape(self) -> TensorShape:
        return self._event_shape()

    def sample(
        self, sample_shape: TensorLike = (), seed: int | None = None, name: str = "sample"
    ) -> Tensor:
        """Independent draws."""
        with self._scope(name):
            sizes = array.reshape(convert_to_tensor(sample_shape, dtypes.int32), [-1])
            draws = self._sample_n(math.reduce_prod(sizes), seed)
            result = array.reshape(draws, array.concat([sizes, array.shape(draws)[1:]], 0))
            known = TensorShape(partial_value(sizes))
            result.set_shape(known.concatenate(self.batch_shape).concatenate(self.event_shape))
            return result

    def log_prob(self, value: TensorLike, name: str = "log_prob") -> Tensor:
        """The logarithm of the density, or of the mass."""
        return self._at(name, self._log_prob, value)

    def prob(self, value: TensorLike, name: str = "prob") -> Tensor:
        """The density, or the mass."""
        return self._at(name, self._prob, value)

    def cdf(self, value: TensorLike, name: str = "cdf") -> Tensor:
        """The probability of at most `value`."""
        return self._at(name, self._cdf, value)

    def log_cdf(self, value: TensorLike, name: str = "log_cdf") -> Tensor:
        return self._at(name, self._log_cdf, value)

    def survival_function(self, value: TensorLike, name: str = "survival_function") -> Tensor:
        """The probability of more than `value`."""
        return self._at(name, self._survival_function, value)

    def log_survival_function(
        self, value: TensorLike, name: str = "log_survival_function"
    ) -> Tensor:
        return self._at(name, self._log_survival_function, value)

    def quantile(self, value: TensorLike, name: str = "quantile") -> Tensor:
        """The inverse of `cdf`."""
        return self._at(name, self._quantile, value)

    def entropy(self, name: str = "entropy") -> Tensor:
        """In nats."""
        return self._statistic(name, self._entropy)

    def mean(self, name: str = "mean") -> Tensor:
        return self._statistic(name, self._mean)

    def variance(self, name: str = "variance") -> Tensor:
        return self._statistic(name, self._variance)

    def stddev(self, name: str = "stddev") -> Tensor:
        return self._statistic(name, self._stddev)

    def covariance(self, name: str = "covariance") -> Tensor:
        return self._statistic(name, self._covariance)

    def mode(self, name: str = "mode") -> Tensor:
        return self._statistic(name, self._mode)

    def kl_divergence(self, other: Distribution, name: str = "kl_divergence") -> Tensor:
        """KL(self || other)."""
        return self._statistic(name, lambda: kl_divergence(self, other, self.allow_nan_stats))

    def cross_entropy(self, other: Distribution, name: str = "cross_entropy") -> Tensor:
        """The mean of `-other.log_prob` under this distribution."""
        return self._statistic(name, lambda: self.entropy() + self.kl_divergence(other))

    def __repr__(self) -> str:
        return (
            f"<tf.distributions.{type(self).__name__} '{self.name}' batch_shape={self.batch_shape} "
            f"event_shape={self.event_shape} dtype={self.dtype.name}>"
        )

    # By default the events are scalars, and the batch is the parameters broadcast together.

    def _batch_shape(self) -> TensorShape:
        shapes = (parameter.shape for parameter in self._graph_parents)
        return functools.reduce(array.broadcast_static_shape, shapes, TensorShape([]))

    def _batch_shape_tensor(self) -> Tensor:
        if self.batch_shape.is_fully_defined():
            return convert_to_tensor(self.batch_shape.as_list(), dtypes.int32)
        shapes = map(array.shape, self._graph_parents)
        return functools.reduce(array.broadcast_dynamic_shape, shapes)

    def _event_shape(self) -> TensorShape:
        return TensorShape([])

    def _event_shape_tensor(self) -> Tensor:
        return convert_to_tensor(self.event_shape.as_list(), dtypes.int32)

    def _draws_shape(self, n: Tensor) -> Tensor:
        return array.concat([[n], self._batch_shape_tensor()], 0)

    def _over_batch(self, x: Tensor) -> Tensor:
        return array.broadcast_to(x, self._batch_shape_tensor())

    def _where_defined(self, defined: Tensor, value: Tensor, requirement: str) -> Tensor:
        if self.allow_nan_stats:
            return math.where_v2(defined, value, np.nan)
        return checked(value, True, lambda _: assert_equal(defined, True, message=requirement))

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{what} is not implemented for {type(self).__name__}")

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        raise self._lacks("sample")

    def _log_prob(self, x: Tensor) -> Tensor:
        if type(self)._prob is Distribution._prob:
            raise self._lacks("prob")
        return math.log(self._prob(x))

    def _prob(self, x: Tensor) -> Tensor:
        return math.exp(self._log_prob(x))

    def _cdf(self, x: Tensor) -> Tensor:
        raise self._lacks("cdf")

    def _log_cdf(self, x: Tensor) -> Tensor:
        return math.log(self._cdf(x))

    def _survival_function(self, x: Tensor) -> Tensor:
        return 1 - self._cdf(x)

    def _log_survival_function(self, x: Tensor) -> Tensor:
        return math.log1p(-self._cdf(x))

    def _quantile(self, p: Tensor) -> Tensor:
        raise self._lacks("quantile")

    def _entropy(self) -> Tensor:
        raise self._lacks("entropy")

    def _mean(self) -> Tensor:
        raise self._lacks("mean")

    def _variance(self) -> Tensor:
        if type(self)._stddev is Distribution._stddev:
            raise self._lacks("variance")
        return math.square(self._stddev())

    def _stddev(self) -> Tensor:
        return math.sqrt(self._variance())

    def _covariance(self) -> Tensor:
        raise self._lacks("covariance")

    def _mode(self) -> Tensor:
        raise self._lacks("mode")

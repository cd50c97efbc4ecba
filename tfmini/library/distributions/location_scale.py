"""Distributions that are one shape, shifted and stretched."""

import numpy as np

from tfmini.framework.build import TensorLike, convert_together
from tfmini.framework.tensor import Tensor
from tfmini.library.distributions.base import FULLY_REPARAMETERIZED, Distribution, checked
from tfmini.library.distributions.divergence import RegisterKL
from tfmini.ops.debugging.asserts import assert_less, assert_positive
from tfmini.ops.dense import math, random

_HALF_LOG_TWO_PI = float(np.log(2 * np.pi) / 2)
_ROOT_HALF = 0.5**0.5


class _Symmetric(Distribution):
    """Centred on `loc`, and stretched by `scale`."""

    def __init__(
        self,
        loc: TensorLike,
        scale: TensorLike,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        self.loc, spread = convert_together(loc=loc, scale=scale)
        self.scale = checked(spread, validate_args, assert_positive)
        given, tensors = {"loc": loc, "scale": scale}, [self.loc, self.scale]
        super().__init__(
            self.loc.dtype,
            FULLY_REPARAMETERIZED,
            validate_args,
            allow_nan_stats,
            given,
            tensors,
            name,
        )

    def _standardized(self, x: Tensor) -> Tensor:
        return (x - self.loc) / self.scale

    def _standard_cdf(self, z: Tensor) -> Tensor:
        raise NotImplementedError

    def _standard_log_cdf(self, z: Tensor) -> Tensor:
        raise NotImplementedError

    def _cdf(self, x: Tensor) -> Tensor:
        return self._standard_cdf(self._standardized(x))

    def _log_cdf(self, x: Tensor) -> Tensor:
        return self._standard_log_cdf(self._standardized(x))

    def _survival_function(self, x: Tensor) -> Tensor:
        return self._standard_cdf(-self._standardized(x))

    def _log_survival_function(self, x: Tensor) -> Tensor:
        return self._standard_log_cdf(-self._standardized(x))

    def _mean(self) -> Tensor:
        return self._over_batch(self.loc)

    def _mode(self) -> Tensor:
        return self._mean()


class Normal(_Symmetric):
    """The Gaussian with mean `loc` and standard deviation `scale`."""

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        standard = random.random_normal(self._draws_shape(n), dtype=self.dtype, seed=seed)
        return standard * self.scale + self.loc

    def _log_prob(self, x: Tensor) -> Tensor:
        return -0.5 * math.square(self._standardized(x)) - (_HALF_LOG_TWO_PI + math.log(self.scale))

    def _standard_cdf(self, z: Tensor) -> Tensor:
        return 0.5 * math.erfc(z * -_ROOT_HALF)

    def _standard_log_cdf(self, z: Tensor) -> Tensor:
        # Each formula gets only values in its own range, as a NaN would leak through the gradient.
        edge = -20 if z.dtype.size == 8 else -10  # the cdf underflows not far below
        far, near = math.where_v2(z < edge, z, edge), math.where_v2((z < edge) | (z > 0), 0, z)
        series = math.polyval([105, -15, 3, -1, 1], 1 / math.square(far))
        tail = math.log(series / -far) - 0.5 * math.square(far) - _HALF_LOG_TWO_PI
        upper = math.log1p(-self._standard_cdf(-math.maximum(z, 0)))
        lower = math.where_v2(z < edge, tail, math.log(self._standard_cdf(near)))
        return math.where_v2(z > 0, upper, lower)

    def _quantile(self, p: Tensor) -> Tensor:
        return math.ndtri(p) * self.scale + self.loc

    def _entropy(self) -> Tensor:
        return 0.5 + _HALF_LOG_TWO_PI + math.log(self._stddev())

    def _stddev(self) -> Tensor:
        return self._over_batch(self.scale)


@RegisterKL(Normal, Normal)
def _normal_kl(a: Normal, b: Normal, name: str | None = None) -> Tensor:
    ratio = math.square(a.scale / b.scale)
    return 0.5 * (math.square((a.loc - b.loc) / b.scale) + ratio - 1 - math.log(ratio))


class Laplace(_Symmetric):
    """The double exponential, with density `exp(-abs(x - loc) / scale) / (2 * scale)`."""

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        one = self.dtype.numpy.type(1)
        u = random.random_uniform(
            self._draws_shape(n), np.nextafter(-one, one), 1.0, self.dtype, seed
        )
        return self.loc - self.scale * math.sign(u) * math.log1p(-math.abs(u))

    def _log_prob(self, x: Tensor) -> Tensor:
        return -math.abs(self._standardized(x)) - math.log(2 * self.scale)

    def _standard_cdf(self, z: Tensor) -> Tensor:
        return math.exp(self._standard_log_cdf(z))

    def _standard_log_cdf(self, z: Tensor) -> Tensor:
        upper = math.log1p(-0.5 * math.exp(-math.maximum(z, 0)))
        return math.where_v2(z < 0, z - float(np.log(2)), upper)

    def _entropy(self) -> Tensor:
        return self._over_batch(1 + math.log(2 * self.scale))

    def _stddev(self) -> Tensor:
        return self._over_batch(self.scale / _ROOT_HALF)


class Uniform(Distribution):
    """Even over [low, high)."""

    def __init__(
        self,
        low: TensorLike = 0.0,
        high: TensorLike = 1.0,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        start, self.high = convert_together(low=low, high=high)
        self.low = checked(start, validate_args, lambda x: assert_less(x, self.high))
        given, tensors = {"low": low, "high": high}, [self.low, self.high]
        super().__init__(
            self.low.dtype,
            FULLY_REPARAMETERIZED,
            validate_args,
            allow_nan_stats,
            given,
            tensors,
            name,
        )

    def range(self, name: str = "range") -> Tensor:
        """`high - low`."""
        return self._statistic(name, lambda: self.high - self.low)

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return self._quantile(
            random.random_uniform(self._draws_shape(n), dtype=self.dtype, seed=seed)
        )

    def _prob(self, x: Tensor) -> Tensor:
        density = math.where_v2((x < self.low) | (x >= self.high), 0, 1 / self.range())
        return math.where_v2(math.is_nan(x), x, density)

    def _cdf(self, x: Tensor) -> Tensor:
        return math.clip_by_value((x - self.low) / self.range(), 0, 1)

    def _quantile(self, p: Tensor) -> Tensor:
        return self.low + self.range() * p

    def _entropy(self) -> Tensor:
        return math.log(self.range())

    def _mean(self) -> Tensor:
        return (self.low + self.high) / 2

    def _variance(self) -> Tensor:
        return math.square(self.range()) / 12

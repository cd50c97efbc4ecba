"""The gamma distribution, and those that are drawn by way of it."""

import numpy as np

from tfmini.framework.build import TensorLike, convert_to_tensor, convert_together
from tfmini.framework.tensor import Tensor
from tfmini.framework.tensor_shape import TensorShape
from tfmini.library.distributions.base import FULLY_REPARAMETERIZED, Distribution, checked
from tfmini.library.distributions.discrete import sums_to_one
from tfmini.library.distributions.divergence import RegisterKL
from tfmini.ops.debugging.asserts import assert_less, assert_positive
from tfmini.ops.dense import array, math, random
from tfmini.ops.linalg.matrices import matrix_set_diag

_MODE_NEEDS = "the mode is defined only where each concentration is above 1"


def _positive(enabled: bool, **parameters: TensorLike) -> list[Tensor]:
    return [checked(x, enabled, assert_positive) for x in convert_together(**parameters)]


class Gamma(Distribution):
    """The density is proportional to `x ** (concentration - 1) * exp(-rate * x)`."""

    def __init__(
        self,
        concentration: TensorLike,
        rate: TensorLike,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        given = {"concentration": concentration, "rate": rate}
        self.concentration, self.rate = tensors = _positive(validate_args, **given)
        super().__init__(
            self.rate.dtype,
            FULLY_REPARAMETERIZED,
            validate_args,
            allow_nan_stats,
            given,
            tensors,
            name,
        )

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return random.random_gamma([n], self.concentration, self.rate, self.dtype, seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        x, a = checked(x, self.validate_args, assert_positive), self.concentration
        return math.xlogy(a - 1, x) - self.rate * x + a * math.log(self.rate) - math.lgamma(a)

    def _cdf(self, x: Tensor) -> Tensor:
        x = checked(x, self.validate_args, assert_positive)
        return math.igamma(self.concentration, self.rate * x)

    def _entropy(self) -> Tensor:
        a = self.concentration
        return a - math.log(self.rate) + math.lgamma(a) + (1 - a) * math.digamma(a)

    def _mean(self) -> Tensor:
        return self.concentration / self.rate

    def _variance(self) -> Tensor:
        return self.concentration / math.square(self.rate)

    def _mode(self) -> Tensor:
        a = self.concentration
        return self._where_defined(a > 1, (a - 1) / self.rate, _MODE_NEEDS)


@RegisterKL(Gamma, Gamma)
def _gamma_kl(a: Gamma, b: Gamma, name: str | None = None) -> Tensor:
    p, q, ratio = a.concentration, b.concentration, b.rate / a.rate
    shapes_differ = (p - q) * math.digamma(p) + math.lgamma(q) - math.lgamma(p)
    return shapes_differ - q * math.log(ratio) + p * (ratio - 1)


class Exponential(Gamma):
    """The waiting time with mean `1 / rate`."""

    def __init__(
        self,
        rate: TensorLike,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(
            1, convert_to_tensor(rate, name="rate"), validate_args, allow_nan_stats, name
        )
        del self.parameters["concentration"]

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        above_zero = np.finfo(self.dtype.numpy).tiny
        u = random.random_uniform(self._draws_shape(n), above_zero, 1.0, self.dtype, seed)
        return -math.log(u) / self.rate

    def _log_survival_function(self, x: Tensor) -> Tensor:
        return -self.rate * x


def _simplex_entropy(concentration: Tensor) -> Tensor:
    total = math.reduce_sum(concentration, -1, keepdims=True)
    mean_logs = math.digamma(concentration) - math.digamma(total)
    return math.lbeta(concentration) - math.reduce_sum((concentration - 1) * mean_logs, -1)


def _simplex_kl(p: Tensor, q: Tensor) -> Tensor:
    mean_logs = math.digamma(p) - math.digamma(math.reduce_sum(p, -1, keepdims=True))
    return math.reduce_sum((p - q) * mean_logs, -1) + math.lbeta(q) - math.lbeta(p)


class Beta(Distribution):
    """Over (0, 1), with mean `concentration1 / (concentration1 + concentration0)`."""

    def __init__(
        self,
        concentration1: TensorLike,
        concentration0: TensorLike,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        given = {"concentration1": concentration1, "concentration0": concentration0}
        self.concentration1, self.concentration0 = tensors = _positive(validate_args, **given)
        self.total_concentration = self.concentration1 + self.concentration0
        super().__init__(
            tensors[0].dtype,
            FULLY_REPARAMETERIZED,
            validate_args,
            allow_nan_stats,
            given,
            tensors,
            name,
        )

    def _both(self) -> list[Tensor]:
        return [self._over_batch(self.concentration1), self._over_batch(self.concentration0)]

    def _inside(self, x: Tensor) -> Tensor:
        return checked(x, self.validate_args, assert_positive, lambda x: assert_less(x, 1))

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        a, b = self._both()
        x = random.random_gamma([n], a, dtype=self.dtype, seed=seed)
        y = random.random_gamma([n], b, dtype=self.dtype, seed=random.salted_seed(seed, "beta"))
        return x / (x + y)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = self._inside(x)
        powers = math.xlogy(self.concentration1 - 1, x) + math.xlog1py(self.concentration0 - 1, -x)
        return powers - math.lbeta(array.stack(self._both(), -1))

    def _cdf(self, x: Tensor) -> Tensor:
        x = self._inside(x)
        zeros = array.zeros_like(x + self.total_concentration)
        return math.betainc(self.concentration1 + zeros, self.concentration0 + zeros, x + zeros)

    def _entropy(self) -> Tensor:
        return _simplex_entropy(array.stack(self._both(), -1))

    def _mean(self) -> Tensor:
        return self.concentration1 / self.total_concentration

    def _variance(self) -> Tensor:
        return self._mean() * (1 - self._mean()) / (1 + self.total_concentration)

    def _mode(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return self._where_defined((a > 1) & (b > 1), (a - 1) / (a + b - 2), _MODE_NEEDS)


@RegisterKL(Beta, Beta)
def _beta_kl(a: Beta, b: Beta, name: str | None = None) -> Tensor:
    return _simplex_kl(array.stack(a._both(), -1), array.stack(b._both(), -1))


class Dirichlet(Distribution):
    """Over vectors of probabilities, with one concentration for each along the last axis."""

    def __init__(
        self,
        concentration: TensorLike,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        given = {"concentration": concentration}
        (self.concentration,) = tensors = _positive(validate_args, **given)
        self.total_concentration = math.reduce_sum(self.concentration, -1)
        super().__init__(
            tensors[0].dtype,
            FULLY_REPARAMETERIZED,
            validate_args,
            allow_nan_stats,
            given,
            tensors,
            name,
        )

    def _batch_shape(self) -> TensorShape:
        return self.total_concentration.shape

    def _batch_shape_tensor(self) -> Tensor:
        return array.shape(self.total_concentration)

    def _event_shape(self) -> TensorShape:
        return self.concentration.shape.with_rank_at_least(1)[-1:]

    def _event_shape_tensor(self) -> Tensor:
        return array.shape(self.concentration)[-1:]

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        draws = random.random_gamma([n], self.concentration, dtype=self.dtype, seed=seed)
        return draws / math.reduce_sum(draws, -1, keepdims=True)

    def _log_prob(self, x: Tensor) -> Tensor:
        x, a = checked(x, self.validate_args, assert_positive, sums_to_one), self.concentration
        return math.reduce_sum(math.xlogy(a - 1, x), -1) - math.lbeta(a)

    def _entropy(self) -> Tensor:
        return _simplex_entropy(self.concentration)

    def _mean(self) -> Tensor:
        return self.concentration / self.total_concentration[..., None]

    def _variance(self) -> Tensor:
        return self._mean() * (1 - self._mean()) / (1 + self.total_concentration[..., None])

    def _covariance(self) -> Tensor:
        scaled = self._mean() * math.rsqrt(1 + self.total_concentration[..., None])
        return matrix_set_diag(-scaled[..., None] * scaled[..., None, :], self._variance())

    def _mode(self) -> Tensor:
        excess = self.concentration - 1
        mode = excess / math.reduce_sum(excess, -1, keepdims=True)
        return self._where_defined(math.reduce_all(excess > 0, -1, True), mode, _MODE_NEEDS)


@RegisterKL(Dirichlet, Dirichlet)
def _dirichlet_kl(a: Dirichlet, b: Dirichlet, name: str | None = None) -> Tensor:
    return _simplex_kl(a.concentration, b.concentration)

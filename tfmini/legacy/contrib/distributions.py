"""`tf.contrib.distributions`: the core distributions, and a diagonal multivariate normal."""

from __future__ import annotations

from tfmini import api as tf
from tfmini.api.distributions import *  # noqa: F403
from tfmini.api.distributions import Distribution, Normal, RegisterKL, kl_divergence
from tfmini.framework.build import TensorLike

kl = kl_divergence


class MultivariateNormalDiag(Distribution):
    """Independent normals along the last axis, taken together as one event."""

    def __init__(
        self,
        loc: TensorLike,
        scale_diag: TensorLike = None,
        *,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
    ) -> None:
        scale = tf.ones_like(loc) if scale_diag is None else scale_diag
        self._each = each = Normal(loc, scale, validate_args, allow_nan_stats)
        self.loc = each.loc
        given = {"loc": loc, "scale_diag": scale_diag}
        kind, parents = each.reparameterization_type, [each.loc, each.scale]
        super().__init__(each.dtype, kind, validate_args, allow_nan_stats, given, parents, name)

    def _batch_shape(self) -> tf.TensorShape:
        return self._each.batch_shape[:-1]

    def _batch_shape_tensor(self) -> tf.Tensor:
        return self._each.batch_shape_tensor()[:-1]

    def _event_shape(self) -> tf.TensorShape:
        return self._each.batch_shape[-1:]

    def _event_shape_tensor(self) -> tf.Tensor:
        return self._each.batch_shape_tensor()[-1:]

    def _sample_n(self, n: tf.Tensor, seed: int | None = None) -> tf.Tensor:
        return self._each.sample(n, seed)

    def _log_prob(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self._each.log_prob(x), -1)

    def _entropy(self) -> tf.Tensor:
        return tf.reduce_sum(self._each.entropy(), -1)

    def _mean(self) -> tf.Tensor:
        return self._each.mean()

    def _mode(self) -> tf.Tensor:
        return self._each.mean()

    def _stddev(self) -> tf.Tensor:
        return self._each.stddev()

    def _covariance(self) -> tf.Tensor:
        return tf.matrix_diag(self._each.variance())


@RegisterKL(MultivariateNormalDiag, MultivariateNormalDiag)
def _kl(a: MultivariateNormalDiag, b: MultivariateNormalDiag, name: str | None) -> tf.Tensor:
    return tf.reduce_sum(kl_divergence(a._each, b._each), -1)

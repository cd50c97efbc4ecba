"""`tf.distributions`: probability distributions whose parameters are tensors."""

from tfmini.distributions.base import (
    FULLY_REPARAMETERIZED,
    NOT_REPARAMETERIZED,
    Distribution,
    ReparameterizationType,
)
from tfmini.distributions.discrete import Bernoulli, Categorical
from tfmini.distributions.divergence import RegisterKL, kl_divergence
from tfmini.distributions.gamma_family import Beta, Dirichlet, Exponential, Gamma
from tfmini.distributions.location_scale import Laplace, Normal, Uniform

__all__ = [
    "FULLY_REPARAMETERIZED", "NOT_REPARAMETERIZED", "Bernoulli", "Beta", "Categorical", "Dirichlet",
    "Distribution", "Exponential", "Gamma", "Laplace", "Normal", "RegisterKL",
    "ReparameterizationType", "Uniform", "kl_divergence",
]  # fmt: skip

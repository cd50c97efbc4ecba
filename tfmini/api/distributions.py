"""`tf.distributions`: probability distributions whose parameters are tensors."""

from tfmini.library.distributions.base import (
    FULLY_REPARAMETERIZED,
    NOT_REPARAMETERIZED,
    Distribution,
    ReparameterizationType,
)
from tfmini.library.distributions.discrete import Bernoulli, Categorical
from tfmini.library.distributions.divergence import RegisterKL, kl_divergence
from tfmini.library.distributions.gamma_family import Beta, Dirichlet, Exponential, Gamma
from tfmini.library.distributions.location_scale import Laplace, Normal, Uniform

__all__ = [
    "FULLY_REPARAMETERIZED", "NOT_REPARAMETERIZED", "Bernoulli", "Beta", "Categorical", "Dirichlet",
    "Distribution", "Exponential", "Gamma", "Laplace", "Normal", "RegisterKL",
    "ReparameterizationType", "Uniform", "kl_divergence",
]  # fmt: skip

"""`tf.random`: the random ops under their newer names."""

from tfmini.ops.random import (
    categorical,
    get_seed,
    multinomial,
    set_random_seed,
    stateless_categorical,
    stateless_normal,
    stateless_truncated_normal,
    stateless_uniform,
    truncated_normal,
)
from tfmini.ops.random import random_gamma as gamma
from tfmini.ops.random import random_normal as normal
from tfmini.ops.random import random_poisson as poisson
from tfmini.ops.random import random_shuffle as shuffle
from tfmini.ops.random import random_uniform as uniform

__all__ = [
    "categorical", "gamma", "get_seed", "multinomial", "normal", "poisson", "set_random_seed",
    "shuffle", "stateless_categorical", "stateless_normal", "stateless_truncated_normal",
    "stateless_uniform", "truncated_normal", "uniform",
]  # fmt: skip

"""Xavier's and He's initializers, as contrib scaled them."""

from typing import Any

from tfmini import api as tf

__all__ = ["variance_scaling_initializer", "xavier_initializer", "xavier_initializer_conv2d"]

# Truncation narrows a normal. contrib made up for it with 1.3, and the core divides by this.
_TRUNCATED_VARIANCE = 0.87962566103423978**2


def variance_scaling_initializer(
    factor: float = 2.0,
    mode: str = "FAN_IN",
    uniform: bool = False,
    seed: int | None = None,
    dtype: Any = tf.float32,
) -> Any:
    """Random, with a variance of about `factor` over FAN_IN, FAN_OUT or FAN_AVG."""
    if uniform:
        return tf.variance_scaling_initializer(factor, mode.lower(), "uniform", seed, dtype)
    scale = 1.3 * _TRUNCATED_VARIANCE * factor
    return tf.variance_scaling_initializer(scale, mode.lower(), "truncated_normal", seed, dtype)


def xavier_initializer(
    uniform: bool = True, seed: int | None = None, dtype: Any = tf.float32
) -> Any:
    return variance_scaling_initializer(1.0, "FAN_AVG", uniform, seed, dtype)


xavier_initializer_conv2d = xavier_initializer

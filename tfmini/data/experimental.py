"""`tf.data.experimental`."""

from tfmini.data.dataset import AUTOTUNE

__all__ = ["AUTOTUNE"]

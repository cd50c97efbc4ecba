"""`tf.data.experimental`."""

from tfmini.library.data.dataset import AUTOTUNE
from tfmini.library.data.transformations import (
    batch_and_drop_remainder,
    map_and_batch,
    shuffle_and_repeat,
    unbatch,
)

__all__ = ["AUTOTUNE", "batch_and_drop_remainder", "map_and_batch", "shuffle_and_repeat", "unbatch"]

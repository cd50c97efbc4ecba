"""`tf.contrib.data`, which was `tf.data` and `tf.data.experimental` in one."""

from tfmini.api.data import *  # noqa: F403
from tfmini.api.data.experimental import *  # noqa: F403

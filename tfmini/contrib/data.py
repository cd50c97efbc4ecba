"""`tf.contrib.data`, which was `tf.data` and `tf.data.experimental` in one."""

from tfmini.data import *  # noqa: F403
from tfmini.data.experimental import *  # noqa: F403

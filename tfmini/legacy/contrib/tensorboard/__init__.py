"""`tf.contrib.tensorboard`."""

from tfmini.legacy.contrib.tensorboard import plugins as plugins

"""`tf.contrib.tensorboard`."""

from tfmini.contrib.tensorboard import plugins as plugins

"""`tf.contrib.tensorboard.plugins`."""

from tfmini.library.summary import projector as projector

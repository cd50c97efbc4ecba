"""`tf.contrib.tensorboard.plugins`."""

from tfmini.summary import projector as projector

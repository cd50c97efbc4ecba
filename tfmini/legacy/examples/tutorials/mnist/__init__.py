"""`tensorflow.examples.tutorials.mnist`."""

from tfmini.legacy.examples.tutorials.mnist import input_data as input_data

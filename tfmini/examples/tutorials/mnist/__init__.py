"""`tensorflow.examples.tutorials.mnist`."""

from tfmini.examples.tutorials.mnist import input_data as input_data

"""`tensorflow.examples.tutorials`."""

from tfmini.examples.tutorials import mnist as mnist

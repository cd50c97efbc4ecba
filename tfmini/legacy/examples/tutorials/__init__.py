"""`tensorflow.examples.tutorials`."""

from tfmini.legacy.examples.tutorials import mnist as mnist

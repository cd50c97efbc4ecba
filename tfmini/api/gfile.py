"""`tf.gfile` and `tf.io.gfile`: local files, with TensorFlow's names and error classes."""

from tfmini.library.platform.gfile import *
from tfmini.library.platform.gfile import __all__ as __all__

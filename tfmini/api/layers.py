"""`tf.layers`: building blocks that make their own variables, as classes and as functions."""

from tfmini.library.layers.base import *
from tfmini.library.layers.convolutional import *
from tfmini.library.layers.core import *
from tfmini.library.layers.normalization import *
from tfmini.library.layers.pooling import *

"""`tf.layers`: building blocks that make their own variables, as classes and as functions."""

from tfmini.layers.base import *
from tfmini.layers.convolutional import *
from tfmini.layers.core import *
from tfmini.layers.normalization import *
from tfmini.layers.pooling import *

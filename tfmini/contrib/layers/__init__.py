"""`tf.contrib.layers`: `tf.layers` with slim's arguments, defaults and variable names."""

from tfmini.contrib.layers.initializers import *
from tfmini.contrib.layers.normalizers import *
from tfmini.contrib.layers.optimizing import *
from tfmini.contrib.layers.regularizers import *
from tfmini.contrib.layers.weighted import *
from tfmini.contrib.layers.weightless import *

"""`tf.contrib.slim`: contrib's layers and framework under one name."""

from tfmini.contrib import layers as layers
from tfmini.contrib import training as _training
from tfmini.contrib.framework import *  # noqa: F403
from tfmini.contrib.layers import *  # noqa: F403
from tfmini.contrib.layers import scoping as _scoping
from tfmini.train import create_global_step as create_global_step

learning = _training
utils = _scoping

"""`tf.contrib.slim`: contrib's layers and framework under one name."""

from tfmini.api.train import create_global_step as create_global_step
from tfmini.legacy.contrib import layers as layers
from tfmini.legacy.contrib import training as _training
from tfmini.legacy.contrib.framework import *  # noqa: F403
from tfmini.legacy.contrib.layers import *  # noqa: F403
from tfmini.legacy.contrib.layers import scoping as _scoping

learning = _training
utils = _scoping

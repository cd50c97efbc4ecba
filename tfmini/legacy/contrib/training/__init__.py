"""`tf.contrib.training`."""

from tfmini.legacy.contrib.training.hyperparameters import *
from tfmini.legacy.contrib.training.steps import *

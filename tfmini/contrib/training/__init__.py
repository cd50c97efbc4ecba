"""`tf.contrib.training`."""

from tfmini.contrib.training.hyperparameters import *
from tfmini.contrib.training.steps import *

"""Checkpoints: saving and restoring variables, keeping track of the files, and reading them."""

from tfmini.train.checkpoints.reading import *
from tfmini.train.checkpoints.saver import *
from tfmini.train.checkpoints.state import *

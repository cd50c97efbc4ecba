"""Checkpoints: saving and restoring variables, keeping track of the files, and reading them."""

from tfmini.train.checkpoints import reading, saver, state
from tfmini.train.checkpoints.reading import *
from tfmini.train.checkpoints.saver import *
from tfmini.train.checkpoints.state import *

__all__ = [*reading.__all__, *saver.__all__, *state.__all__]

"""`tf.app`: the entry point of a script that has flags."""

from tfmini.api import flags as flags
from tfmini.library.platform.app import *

"""`tf.config`: what scripts ask about the hardware before they start."""

from tfmini.sessions.hardware import *
from tfmini.sessions.hardware import __all__ as __all__

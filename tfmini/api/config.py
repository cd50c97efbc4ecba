"""`tf.config`: what scripts ask about the hardware before they start."""

from tfmini.sessions.config import *
from tfmini.sessions.config import __all__ as __all__

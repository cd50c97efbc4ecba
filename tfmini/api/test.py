"""`tf.test`: unit tests of graphs, and what scripts ask about the hardware."""

from tfmini.library.platform.test import *
from tfmini.library.platform.test import __all__ as __all__

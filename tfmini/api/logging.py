"""`tf.logging`: a script's own messages, on the logger named "tensorflow"."""

from tfmini.library.platform.logging import *
from tfmini.library.platform.logging import __all__ as __all__

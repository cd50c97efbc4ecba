"""`tf.flags`: command-line options that any module may define, and read from `FLAGS`."""

from tfmini.library.platform.flags import *
from tfmini.library.platform.flags import __all__ as __all__

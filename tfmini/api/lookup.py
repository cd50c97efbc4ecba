"""`tf.lookup`: tables from keys to values, which `tf.tables_initializer()` fills."""

from tfmini.library.text.lookup import *
from tfmini.library.text.lookup import __all__ as __all__

"""`tf.metrics`: measures that are gathered over many batches.

Each gives `(value, update_op)`. Run `tf.local_variables_initializer()` to start or reset, then
`update_op` on each batch, then `value`. A weight of 0 masks an element.
"""

from tfmini.library.metrics.classes import *
from tfmini.library.metrics.curves import *
from tfmini.library.metrics.means import *
from tfmini.library.metrics.outcomes import *
from tfmini.library.metrics.ranking import *

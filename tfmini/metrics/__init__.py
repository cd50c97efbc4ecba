"""`tf.metrics`: measures that are gathered over many batches.

Each gives `(value, update_op)`. Run `tf.local_variables_initializer()` to start or reset, then
`update_op` on each batch, then `value`. A weight of 0 masks an element.
"""

from tfmini.metrics.classes import *
from tfmini.metrics.curves import *
from tfmini.metrics.means import *
from tfmini.metrics.outcomes import *
from tfmini.metrics.ranking import *

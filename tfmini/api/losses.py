"""`tf.losses`: weighted losses, and the collection that sums them."""

from tfmini.library.losses.functions import *
from tfmini.library.losses.weighting import *

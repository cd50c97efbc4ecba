"""`tf.losses`: weighted losses, and the collection that sums them."""

from tfmini.losses.functions import *
from tfmini.losses.weighting import *

"""`tf.image`: ops on a `[height, width, channels]` image, or on a batch of them."""

from tfmini.image.codecs import *
from tfmini.image.colour import *
from tfmini.image.geometry import *
from tfmini.image.measures import *
from tfmini.image.resizing import *

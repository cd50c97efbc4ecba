"""`tf.image`: ops on a `[height, width, channels]` image, or on a batch of them."""

from tfmini.library.image.codecs import *
from tfmini.library.image.colour import *
from tfmini.library.image.geometry import *
from tfmini.library.image.measures import *
from tfmini.library.image.resizing import *

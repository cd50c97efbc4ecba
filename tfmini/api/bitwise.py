"""`tf.bitwise`: operations on the bits of integers."""

from tfmini.ops.dense.bitwise import *

"""`tf.summary`: what TensorBoard shows, and the files that carry it there."""

from tfmini.library.summary import projector as projector
from tfmini.library.summary.messages import *
from tfmini.library.summary.ops import *
from tfmini.library.summary.writer import *

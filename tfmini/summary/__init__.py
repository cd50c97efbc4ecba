"""`tf.summary`: what TensorBoard shows, and the files that carry it there."""

from tfmini.summary import projector as projector
from tfmini.summary.messages import *
from tfmini.summary.ops import *
from tfmini.summary.writer import *

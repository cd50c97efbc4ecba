"""`tf.data`: input pipelines."""

from tfmini.data import experimental as experimental
from tfmini.data.dataset import *
from tfmini.data.files import *
from tfmini.data.iterator import *

"""`tf.data`: input pipelines."""

from tfmini.api.data import experimental as experimental
from tfmini.library.data.dataset import *
from tfmini.library.data.files import *
from tfmini.library.data.iterator import *

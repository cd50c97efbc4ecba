"""`tf.io`: files, records and their parsers."""

from tfmini.io.decoding import *
from tfmini.io.examples import *
from tfmini.io.records import *

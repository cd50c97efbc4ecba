"""`tf.io`: files, records and their parsers."""

from tfmini.io.decoding import *
from tfmini.io.examples import *
from tfmini.io.records import *
from tfmini.models.exporting import write_graph as write_graph

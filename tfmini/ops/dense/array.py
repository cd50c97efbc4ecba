"""The ops that move elements, and the segment reductions, gathered as TensorFlow's `array_ops`."""

from tfmini.ops.dense.creation import *
from tfmini.ops.dense.gathering import *
from tfmini.ops.dense.joining import *
from tfmini.ops.dense.padding import *
from tfmini.ops.dense.patterns import *
from tfmini.ops.dense.reordering import *
from tfmini.ops.dense.scattering import *
from tfmini.ops.dense.scattering import parallel_dynamic_stitch as parallel_dynamic_stitch
from tfmini.ops.dense.searching import *
from tfmini.ops.dense.searching import in_top_k as in_top_k
from tfmini.ops.dense.searching import top_k as top_k
from tfmini.ops.dense.segments import *
from tfmini.ops.dense.shaping import *
from tfmini.ops.dense.slicing import *

"""Ops that move elements about without computing with them, and the segment reductions."""

from tfmini.ops.array.creation import *
from tfmini.ops.array.gathering import *
from tfmini.ops.array.joining import *
from tfmini.ops.array.padding import *
from tfmini.ops.array.patterns import *
from tfmini.ops.array.reordering import *
from tfmini.ops.array.scattering import *
from tfmini.ops.array.scattering import parallel_dynamic_stitch as parallel_dynamic_stitch
from tfmini.ops.array.searching import *
from tfmini.ops.array.searching import in_top_k as in_top_k
from tfmini.ops.array.searching import top_k as top_k
from tfmini.ops.array.segments import *
from tfmini.ops.array.shaping import *
from tfmini.ops.array.slicing import *

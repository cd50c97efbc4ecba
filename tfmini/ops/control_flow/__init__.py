"""Branches and loops, built in TensorFlow's 1.x form: Switch and Merge, and frames of them."""

from tfmini.ops.control_flow.branches import case, cond, switch_case
from tfmini.ops.control_flow.functional import foldl, foldr, map_fn, scan
from tfmini.ops.control_flow.loops import while_loop
from tfmini.ops.control_flow.tensor_array import TensorArray

__all__ = [
    "TensorArray",
    "case",
    "cond",
    "foldl",
    "foldr",
    "map_fn",
    "scan",
    "switch_case",
    "while_loop",
]

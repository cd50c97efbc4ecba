"""Ops that check or show values while a graph runs."""

from tfmini.ops.debugging import asserts, checks, printing
from tfmini.ops.debugging.asserts import *
from tfmini.ops.debugging.checks import *
from tfmini.ops.debugging.printing import *

__all__: list[str] = []
__all__ += asserts.__all__
__all__ += checks.__all__
__all__ += printing.__all__

"""Ops that check or show values while a graph runs."""

from tfmini.ops.debugging.asserts import *
from tfmini.ops.debugging.checks import *
from tfmini.ops.debugging.printing import *

"""Lets a caller change the results of a heavy kernel while they are still in the cache."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from tfmini_worker.compiler.native.values import Int, Value


@dataclass(frozen=True)
class Position:
    """Where a vector of results belongs in the output, seen as rows of its last dimension."""

    row: Int
    column: Int
    offset: Int  # from the start of the output, in elements
    count: int  # how many lanes hold results; they never span two rows


Epilogue: TypeAlias = Callable[[Value, Position], "Value | None"]
"""Emits code for one vector of results, and returns what to store in the output, or None if it
has stored all it wants. That code runs once for each result, on any thread, and may read what the
output held before the kernel began.
"""

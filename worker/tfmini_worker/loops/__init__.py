"""Runs a `_While` that is not part of a compiled region."""

from tfmini_worker.loops.running import Loop

__all__ = ["Loop"]

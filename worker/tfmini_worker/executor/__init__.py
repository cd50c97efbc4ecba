"""Runs a graph by in-degree, on the NumPy kernels."""

from tfmini_worker.executor.program import Program, evaluate, owned, refuse_dead

__all__ = ["Program", "evaluate", "owned", "refuse_dead"]

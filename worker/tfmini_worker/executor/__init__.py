"""Runs a graph by in-degree, on the NumPy kernels."""

from tfmini_worker.executor.program import Program, evaluate, owned

__all__ = ["Program", "evaluate", "owned"]

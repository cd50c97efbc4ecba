"""Runs a graph by in-degree, on the NumPy kernels."""

from tfmini_worker.executor.executor import Executor, evaluate, owned, refuse_dead

__all__ = ["Executor", "evaluate", "owned", "refuse_dead"]

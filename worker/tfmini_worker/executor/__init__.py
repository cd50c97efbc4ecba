"""Runs a graph on the NumPy kernels, each node once its inputs are ready."""

from tfmini_worker.executor.executor import Executor, evaluate, owned, refuse_dead

__all__ = ["Executor", "evaluate", "owned", "refuse_dead"]

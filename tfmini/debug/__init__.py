"""`tf.debug`, which is also `tensorflow.python.debug`: look at every tensor of a step."""

from tfmini.debug.dumps import DebugDumpDir
from tfmini.debug.hooks import DumpingDebugHook, LocalCLIDebugHook
from tfmini.debug.tracing import has_inf_or_nan
from tfmini.debug.wrappers import DumpingDebugWrapperSession, LocalCLIDebugWrapperSession

__all__ = [
    "DebugDumpDir",
    "DumpingDebugHook",
    "DumpingDebugWrapperSession",
    "LocalCLIDebugHook",
    "LocalCLIDebugWrapperSession",
    "has_inf_or_nan",
]

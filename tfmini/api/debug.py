"""`tf.debug`, which is also `tensorflow.python.debug`: look at every tensor of a step."""

from tfmini_tools.debugger.dumps import DebugDumpDir
from tfmini_tools.debugger.filters import has_inf_or_nan
from tfmini_tools.debugger.hooks import DumpingDebugHook, LocalCLIDebugHook
from tfmini_tools.debugger.wrappers import DumpingDebugWrapperSession, LocalCLIDebugWrapperSession

__all__ = [
    "DebugDumpDir",
    "DumpingDebugHook",
    "DumpingDebugWrapperSession",
    "LocalCLIDebugHook",
    "LocalCLIDebugWrapperSession",
    "has_inf_or_nan",
]

"""The debugger as a hook of monitored training."""

from __future__ import annotations

from tfmini.framework.defaults import get_default_graph
from tfmini.framework.tensor import Operation
from tfmini.ops.basic import no_op
from tfmini.training.hook import SessionRunArgs, SessionRunContext, SessionRunHook
from tfmini_core.formats.paths import StrPath
from tfmini_tools.debugger import steps
from tfmini_tools.debugger.debuggers import Dumping, Interactive
from tfmini_tools.debugger.filters import Filter
from tfmini_tools.debugger.wrappers import check_ui_type, check_watch_fn, thread_test


class _DebugHook(SessionRunHook):
    """Marks each training step with an op, so other hooks' own runs stay out of the debugger.

    The debugger then also sees a step that fails, for which `after_run` would not be called.
    """

    def __init__(self, debugger: steps.Debugger, thread_name_filter: str | None) -> None:
        self._debugger = debugger
        self._is_chosen_thread = thread_test(thread_name_filter)
        self._mark: Operation | None = None

    def begin(self) -> None:
        with get_default_graph().device(None):
            self._mark = no_op(name="debugger")
        steps.attach_to_target(self._mark, self._debugger)

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        return SessionRunArgs(self._mark) if self._is_chosen_thread() else None


class LocalCLIDebugHook(_DebugHook):
    """`LocalCLIDebugWrapperSession` for the steps of a monitored session."""

    def __init__(
        self,
        ui_type: str = "readline",
        dump_root: StrPath | None = None,
        thread_name_filter: str | None = None,
    ) -> None:
        check_ui_type(ui_type)
        self._interactive = Interactive()
        super().__init__(self._interactive, thread_name_filter)

    def add_tensor_filter(self, filter_name: str, tensor_filter: Filter) -> None:
        """Names a function of `(datum, tensor)` for `run -f` and `lt -f`."""
        self._interactive.add_tensor_filter(filter_name, tensor_filter)


class DumpingDebugHook(_DebugHook):
    """`DumpingDebugWrapperSession` for the steps of a monitored session."""

    def __init__(
        self,
        session_root: StrPath,
        watch_fn: None = None,
        thread_name_filter: str | None = None,
        *,
        tensor_filter: Filter | None = None,
        max_dumps: int | None = None,
    ) -> None:
        check_watch_fn(watch_fn)
        super().__init__(Dumping(session_root, tensor_filter, max_dumps), thread_name_filter)

"""Sessions that give their steps to a debugger, and are otherwise the session that they wrap."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any, Self

from tfmini.framework import defaults
from tfmini_core.formats.paths import StrPath
from tfmini_tools.debugger import steps
from tfmini_tools.debugger.debuggers import Dumping, Interactive
from tfmini_tools.debugger.filters import Filter


def check_ui_type(ui_type: str) -> None:
    if ui_type != "readline":
        raise ValueError(f"ui_type={ui_type!r} is not supported; leave it out, for 'readline'")


def check_watch_fn(watch_fn: object) -> None:
    if watch_fn is not None:
        raise ValueError("watch_fn is not supported; choose the runs to dump with tensor_filter")


def thread_test(name_filter: str | None) -> Callable[[], bool]:
    """By default only this thread is chosen, so those of queue runners stay out of the way."""
    own_name = re.escape(threading.current_thread().name) + "$"
    pattern = re.compile(own_name if name_filter is None else name_filter)
    return lambda: pattern.match(threading.current_thread().name) is not None


class _Wrapper:
    def __init__(self, sess: Any, debugger: steps.Debugger, thread_name_filter: str | None) -> None:
        if not callable(getattr(sess, "run", None)) or not hasattr(sess, "close"):
            raise TypeError(f"sess must be a session, but is a {type(sess).__name__}")
        if isinstance(sess, _Wrapper):  # a step has one debugger, so this one would get none
            raise TypeError("sess is under a debugger already; wrap its plain `.session` instead")
        self.session = sess
        self._debugger = debugger
        self._is_chosen_thread = thread_test(thread_name_filter)
        self._blocks: list[ExitStack] = []

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """`Session.run`, under the debugger."""
        with self._attached():
            return self.session.run(*args, **kwargs)

    def make_callable(self, *args: Any, **kwargs: Any) -> Callable[..., Any]:
        """`Session.make_callable`, for a function that runs under the debugger."""
        plain = self.session.make_callable(*args, **kwargs)

        def run(*values: Any, **options: Any) -> Any:
            with self._attached():
                return plain(*values, **options)

        return run

    def as_default(self) -> AbstractContextManager[Any]:
        """Makes `eval` and `run` go through the debugger."""
        session: Any = self
        return defaults.pushed(defaults.stacks.sessions, session)

    def _attached(self) -> AbstractContextManager[None]:
        return steps.attached(self._debugger) if self._is_chosen_thread() else nullcontext()

    def __getattr__(self, name: str) -> Any:
        if name == "session":  # asked of an object that is only half made
            raise AttributeError(name)
        return getattr(self.session, name)

    def __enter__(self) -> Self:
        block = ExitStack()
        block.enter_context(self.session)
        block.enter_context(self.as_default())
        self._blocks.append(block)
        return self

    def __exit__(self, *exception: Any) -> bool | None:
        return self._blocks.pop().__exit__(*exception)


class LocalCLIDebugWrapperSession(_Wrapper):
    """Opens the debugger's prompt at the first `run`. `dump_root` is unused: no file is written."""

    def __init__(
        self,
        sess: Any,
        dump_root: StrPath | None = None,
        ui_type: str = "readline",
        thread_name_filter: str | None = None,
    ) -> None:
        check_ui_type(ui_type)
        self._interactive = Interactive()
        super().__init__(sess, self._interactive, thread_name_filter)

    def add_tensor_filter(self, filter_name: str, tensor_filter: Filter) -> None:
        """Names a function of `(datum, tensor)` for `run -f` and `lt -f`."""
        self._interactive.add_tensor_filter(filter_name, tensor_filter)


class DumpingDebugWrapperSession(_Wrapper):
    """Writes a dump of each run to the folder `session_root`, until there are `max_dumps`.

    With `tensor_filter`, it writes only the runs in which a tensor passes it, and those that fail.
    """

    def __init__(
        self,
        sess: Any,
        session_root: StrPath,
        watch_fn: None = None,
        thread_name_filter: str | None = None,
        *,
        tensor_filter: Filter | None = None,
        max_dumps: int | None = None,
    ) -> None:
        check_watch_fn(watch_fn)
        super().__init__(sess, Dumping(session_root, tensor_filter, max_dumps), thread_name_filter)

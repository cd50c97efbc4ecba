"""Hands a Session's steps to a debugger, and runs them with or without watching.

`Session._run` is replaced when the first debugger is attached, so until then a step pays nothing.
"""

from __future__ import annotations

import functools
import itertools
import logging
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from tfmini.framework.origins import source_lines
from tfmini.framework.tensor import Operation
from tfmini.sessions.session import Session, _RunRequest
from tfmini_core.errors import OpError
from tfmini_core.services import watching
from tfmini_core.services.interfaces import Call, Signature
from tfmini_tools.debugger.record import StepRecord, describe_nodes, in_execution_order

# A task that froze in the step must not hold up the step's own error for ever.
COLLECT_SECONDS_AFTER_FAILURE = 30.0

_log = logging.getLogger("tfmini")


class Debugger(Protocol):
    def step(self, step: PendingStep) -> Any:
        """Runs the step exactly once, and returns or raises what it does."""


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.debugger: Debugger | None = None
        self.is_in_step = False  # a py_func or a filter may run a session of its own
        # Each kind of step on each thread has a channel, so concurrent steps never mix.
        self.channels: dict[Signature, int] = {}


_thread = _ThreadState()
_channel_numbers = itertools.count()
_marks: weakref.WeakKeyDictionary[Operation, Debugger] = weakref.WeakKeyDictionary()


class PendingStep:
    """A call of `Session.run` that has not been made yet."""

    def __init__(self, run: Any, session: Session, request: _RunRequest, *rest: Any) -> None:
        self._run, self._session, self._request, self._rest = run, session, request, rest
        targets = [op for op in request.fetches.targets if op not in _marks]
        self._roots = [*(tensor.op for tensor in request.fetches.tensors), *targets]
        self.fetches = [each.name for each in request.fetches.tensors] + [op.name for op in targets]
        self.feeds = [tensor.name for tensor in request.feeds.tensors]

    def run(self) -> Any:
        return self._run(self._session, self._request, *self._rest)

    def watch(self, number: int) -> tuple[Any, OpError | None, StepRecord]:
        """The step's result or its error, and what it computed as far as it got."""
        signature = self._request.signature
        channel = _thread.channels.setdefault(signature, next(_channel_numbers))
        request = self._request._replace(signature=watching.watched(signature, channel))
        result = error = None
        try:
            result = self._run(self._session, request, *self._rest)
        except OpError as failure:
            error = failure
        tensors = in_execution_order(self._collect(channel, has_failed=error is not None))
        nodes = describe_nodes(self._roots)
        lines = source_lines(info.origin for info in nodes.values())
        message = "" if error is None else error.message
        return (
            result,
            error,
            StepRecord(number, self.fetches, self.feeds, message, nodes, lines, tensors),
        )

    def _collect(self, channel: int, has_failed: bool) -> list[watching.Observation]:
        session, timeout = self._session, COLLECT_SECONDS_AFTER_FAILURE if has_failed else None
        if session._master is None:
            return []
        call = Call(session._call.cancellation, timeout)
        try:
            (strings,) = session._master.run_step(
                session._registration.handle, watching.collecting(channel), [], call
            )
        except OpError as error:
            # The step itself is over, and its outcome is what the program must get.
            _log.warning("the debugger could not collect this run's tensors: %s", error)
            return []
        return watching.decode(strings.tolist())


@contextmanager
def attached(debugger: Debugger) -> Iterator[None]:
    """Inside the block, `debugger` gets each step that this thread runs, in any session."""
    _intercept()
    outer, _thread.debugger = _thread.debugger, debugger
    try:
        yield
    finally:
        _thread.debugger = outer


def attach_to_target(op: Operation, debugger: Debugger) -> None:
    """`debugger` gets each step that asks for `op`."""
    _intercept()
    _marks[op] = debugger


@functools.cache
def _intercept() -> None:
    plain = Session._run

    def run(session: Session, request: _RunRequest, *rest: Any) -> Any:
        marked = (_marks[op] for op in request.fetches.targets if op in _marks)
        debugger = next(marked, _thread.debugger)
        if debugger is None or _thread.is_in_step:
            return plain(session, request, *rest)
        _thread.is_in_step = True
        try:
            return debugger.step(PendingStep(plain, session, request, *rest))
        finally:
            _thread.is_in_step = False

    Session._run = run  # type: ignore[method-assign, assignment]

"""How a wait is ended, and how it says what it waits for."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import TypeVar

from tfmini_core.errors import DeadlineExceededError, OpError
from tfmini_core.system import interruptible, timers

T = TypeVar("T")

FIRST_NOTICE_SECONDS = 5.0
NOTICE_SECONDS = 25.0
# How long a cancelled call is given to stop, so that nothing of it happens after the caller has the
# error. A frozen task never answers, and must not hold up a timeout or a Ctrl-C.
STOP_SECONDS = 0.5

_log = logging.getLogger("tfmini")


class Pending(Future[T]):
    """A future with a hint, for whoever is told that it is still being waited for."""

    hint = ""


class Cancellation:
    """A flag that is set once, with the error that whoever sees it must raise."""

    def __init__(self) -> None:
        self.error: OpError | None = None
        self._lock = threading.Lock()
        self._listeners: dict[object, Callable[[OpError], object]] = {}
        # What the work under this flag is waiting for, shared with children, for messages.
        self.waits: dict[object, str] = {}

    def cancel(self, error: OpError) -> None:
        """The first cause wins."""
        with self._lock:
            if self.error is not None:
                return
            self.error = error
            listeners, self._listeners = self._listeners, {}
        for listener in listeners.values():
            listener(error)

    def check(self) -> None:
        if self.error is not None:
            raise self.error.copy()

    def listen(self, listener: Callable[[OpError], object]) -> object:
        """Calls `listener`, which must not block, on cancellation; at once if that has happened."""
        key = object()
        with self._lock:
            error = self.error
            if error is None:
                self._listeners[key] = listener
        if error is not None:
            listener(error)
        return key

    def forget(self, key: object) -> None:
        with self._lock:
            self._listeners.pop(key, None)

    @contextmanager
    def child(self, timeout: float | None = None) -> Iterator[Cancellation]:
        """A flag that follows this one, and can also be set alone or by a timeout in seconds."""
        child = Cancellation()
        timer = None
        if timeout is None:
            child.waits = self.waits
        else:
            timer = timers.call_later(timeout, lambda: child.cancel(child._too_late(timeout)))
        key = self.listen(child.cancel)
        try:
            yield child
        finally:
            self.forget(key)
            if timer is not None:
                timer.cancel()

    def _too_late(self, timeout: float) -> OpError:
        waits = "; ".join(sorted(set(self.waits.copy().values())))
        return DeadlineExceededError.of(
            f"the timeout of {timeout * 1000:.0f} ms ran out"
            + (f" while waiting for {waits}" if waits else "")
        )

    def wait(self, future: Future[T], what: str, quiet: bool = False) -> T:
        """The future's result. Unless `quiet`, a long wait is logged as 'waiting for `what`'."""
        woken: SimpleQueue[object] = SimpleQueue()
        future.add_done_callback(lambda _: woken.put(None))
        key = self.listen(woken.put)
        self.waits[key] = what
        try:
            take_patiently(woken, what, quiet)
        finally:
            del self.waits[key]
            self.forget(key)
        if not future.done() or future.cancelled():
            self.check()
        return future.result()


def take_patiently(queue: SimpleQueue[T], what: str, quiet: bool) -> T:
    """The queue's next item, however late. Unless `quiet`, a long wait for `what` is logged."""
    start, patience = time.monotonic(), FIRST_NOTICE_SECONDS
    while True:
        try:
            return interruptible.take(queue, None if quiet else patience)
        except Empty:
            log_wait(what, start)
            patience = NOTICE_SECONDS


def log_wait(what: str, since: float) -> None:
    _log.warning("Still waiting for %s (%.0f s so far)", what, time.monotonic() - since)

"""Waits that the main thread can share with others in spite of Ctrl-C. They avoid two traps.

`threading.Condition` takes its lock in Python code, so a KeyboardInterrupt can come after the lock
is taken and before the `with` block protects it. The next thread to want it then waits for ever,
and if that is a link's reader, so does every later step.

Python runs a signal's handler on the main thread, but does not wake it for a signal that reached
another thread, or came just before it blocked. So a wait that may be long is made of short ones.
"""

import math
import threading
import time
from concurrent.futures import Future
from operator import attrgetter
from queue import Empty, SimpleQueue
from typing import TypeVar

T = TypeVar("T")

_SLICE_SECONDS = 0.2


class Condition(threading.Condition):
    # These hand `with` the lock's own methods, and run no Python code on the way.
    __enter__ = property(attrgetter("_lock.__enter__"))
    __exit__ = property(attrgetter("_lock.__exit__"))


class Promise(Future[T]):
    def __init__(self) -> None:
        super().__init__()
        self._condition.__class__ = Condition


class Event(threading.Event):
    _cond: threading.Condition

    def __init__(self) -> None:
        super().__init__()
        self._cond.__class__ = Condition

    def wait(self, timeout: float | None = None) -> bool:
        deadline = _deadline(timeout)
        while (left := deadline - time.monotonic()) > _SLICE_SECONDS:
            if super().wait(_SLICE_SECONDS):
                return True
        return super().wait(max(left, 0))


def take(queue: SimpleQueue[T], timeout: float | None = None) -> T:
    """The queue's next item. Raises Empty if none has come within `timeout`."""
    deadline = _deadline(timeout)
    while (left := deadline - time.monotonic()) > _SLICE_SECONDS:
        try:
            return queue.get(timeout=_SLICE_SECONDS)
        except Empty:
            pass
    return queue.get(timeout=max(left, 0))


def _deadline(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + timeout

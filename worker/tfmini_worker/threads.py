"""The process's Python threads for lent-out work: made when none is idle, and gone soon after.

There is no cap, because work may wait for work that was submitted after it. Callers bound
themselves. The threads are daemons, so a blocked one never keeps the process from exiting.
"""

import functools
import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from tfmini_core.host import usable_cores

T = TypeVar("T")

_IDLE_SECONDS = 2.0

_Job = tuple[Future[Any], Callable[..., Any], tuple[Any, ...]]
_idle: list[queue.SimpleQueue[_Job]] = []


@functools.cache
def default_count() -> int:
    return usable_cores()


def submit(function: Callable[..., T], *args: Any) -> Future[T]:
    future: Future[T] = Future()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="tfmini-worker", daemon=True).start()
    inbox.put((future, function, args))
    return future


def _serve(inbox: queue.SimpleQueue[_Job]) -> None:
    while True:
        try:
            _run(inbox, *inbox.get(timeout=_IDLE_SECONDS))
        except queue.Empty:
            try:
                _idle.remove(inbox)
                return
            except ValueError:
                continue  # it has just been picked, and its job is on the way


def _run(
    inbox: queue.SimpleQueue[_Job], future: Future[Any], function: Callable[..., Any], args: tuple[Any, ...]
) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)
    _idle.append(inbox)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)

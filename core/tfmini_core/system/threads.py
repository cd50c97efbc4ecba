"""An unbounded thread pool for work that may block. Idle threads end by themselves.

They are daemons, so a call that is still blocked never keeps a process from exiting.
"""

from __future__ import annotations

import functools
import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from queue import Empty, SimpleQueue
from typing import ParamSpec, TypeAlias, TypeVar

from tfmini_core.system.host import usable_cores
from tfmini_core.system.interruptible import Promise

P = ParamSpec("P")
T = TypeVar("T")
Work: TypeAlias = Callable[[], object]

IDLE_SECONDS = 2.0

# The inbox of each idle thread. The last to finish is the first to be used, as its cache is warm.
_idle: list[SimpleQueue[Work]] = []


def spawn(work: Work) -> None:
    """Runs `work` on another thread, at once."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="tfmini-spare", daemon=True).start()
    inbox.put(work)


@functools.cache
def default_count() -> int:
    """How many threads are worth keeping busy at once."""
    return usable_cores()


def submit(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    """`spawn`, for a call whose outcome is wanted."""
    future: Future[T] = Promise()

    def run() -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(result)

    spawn(run)
    return future


class ElasticExecutor(Executor):
    """These threads, for a library that wants an Executor."""

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return submit(fn, *args, **kwargs)


def _serve(inbox: SimpleQueue[Work]) -> None:
    _run(inbox.get())
    while True:
        _idle.append(inbox)
        try:
            _run(inbox.get(timeout=IDLE_SECONDS))
        except Empty:
            try:
                _idle.remove(inbox)
                return
            except ValueError:  # `spawn` has just taken this inbox, and is about to put work in it
                _run(inbox.get())


def _run(work: Work) -> None:
    try:
        work()
    except Exception:
        logging.getLogger("tfmini").exception("a background job failed")


os.register_at_fork(after_in_child=_idle.clear)

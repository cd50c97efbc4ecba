"""One thread that serves all of a process's timeouts, so that a pending one costs no thread."""

import heapq
import itertools
import logging
import os
import threading
import time
from collections.abc import Callable

from tfmini_core.system.interruptible import Condition


class Timer:
    def __init__(self, action: Callable[[], object]) -> None:
        self.action: Callable[[], object] | None = action

    def cancel(self) -> None:
        self.action = None


class _Scheduler:
    def __init__(self) -> None:
        self._changed = Condition()
        self._due: list[tuple[float, int, Timer]] = []
        self._serial = itertools.count()
        self._sweep_at = 64
        self._thread: threading.Thread | None = None

    def add(self, seconds: float, timer: Timer) -> None:
        with self._changed:
            if len(self._due) >= self._sweep_at:  # most timers are cancelled long before their time
                self._due = sorted(entry for entry in self._due if entry[2].action)
                self._sweep_at = 2 * len(self._due) + 64
            heapq.heappush(self._due, (time.monotonic() + seconds, next(self._serial), timer))
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="tfmini-timers", daemon=True)
                self._thread.start()
            elif self._due[0][2] is timer:
                self._changed.notify()

    def _run(self) -> None:
        while True:
            _fire(self._next_due())

    def _next_due(self) -> Timer:
        with self._changed:
            while not self._due or self._due[0][0] > time.monotonic():
                left = self._due[0][0] - time.monotonic() if self._due else threading.TIMEOUT_MAX
                self._changed.wait(min(left, threading.TIMEOUT_MAX))
            return heapq.heappop(self._due)[2]


def _fire(timer: Timer) -> None:
    action, timer.action = timer.action, None
    try:
        if action is not None:
            action()
    except Exception:
        logging.getLogger("tfmini").exception("a timer's action failed")


_scheduler = _Scheduler()


def call_later(seconds: float, action: Callable[[], object]) -> Timer:
    """Runs `action`, which must not block, unless the timer is cancelled first."""
    timer = Timer(action)
    _scheduler.add(seconds, timer)
    return timer


def _reset_after_fork() -> None:
    global _scheduler
    _scheduler = _Scheduler()


os.register_at_fork(after_in_child=_reset_after_fork)

"""What a task counts as it works, for `tfmini status` and for Prometheus.

Counting is a few additions. Everything else is worked out when somebody asks, and a local session
is not counted at all.
"""

from __future__ import annotations

import bisect
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, ParamSpec, TypeVar

from tfmini_core.system.cancellation import Cancellation

P = ParamSpec("P")
T = TypeVar("T")

RATE_SECONDS = 10
LATENCY_BOUNDS = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)


class Traffic:
    """The frames that have gone one way over this process's links."""

    def __init__(self) -> None:
        self.messages = 0
        self.bytes = 0

    def add(self, size: int) -> None:
        # A lock could deadlock: a finalizer that sends a frame may run while this thread holds it.
        # None is needed, as CPython switches threads only at calls and jumps, not inside a `+=`.
        self.messages += 1
        self.bytes += size


SENT = Traffic()
RECEIVED = Traffic()


class RunningStep(NamedTuple):
    seconds: float
    driver: str
    waiting_for: list[str]


class StepMeter:
    """The steps that one task takes part in."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.failed = 0
        self._clock = clock
        self._lock = threading.Lock()
        self._began = clock()
        self._by_latency = [0] * (len(LATENCY_BOUNDS) + 1)
        self._seconds = 0.0
        # For each recent second of the clock in which a step ended: [that second, how many did].
        self._recent: deque[list[int]] = deque([[int(self._began), 0]], RATE_SECONDS + 1)
        self._running: dict[object, tuple[float, str, Cancellation]] = {}

    def run(
        self,
        driver: str,
        cancellation: Cancellation,
        step: Callable[P, T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Calls and times `step`. `driver` names the master or client that asked for it."""
        key, began = object(), self._clock()
        try:
            self._running[key] = began, driver, cancellation
            result = step(*args, **kwargs)
        except BaseException:
            self.failed += 1
            raise
        finally:
            self._running.pop(key, None)
        now = self._clock()
        with self._lock:
            self._by_latency[bisect.bisect_left(LATENCY_BOUNDS, now - began)] += 1
            self._seconds += now - began
            if now >= self._recent[-1][0] + 1:
                self._recent.append([int(now), 0])
            self._recent[-1][1] += 1
        return result

    @property
    def uptime(self) -> float:
        return self._clock() - self._began

    @property
    def finished(self) -> int:
        return sum(self._by_latency)

    def latencies(self) -> tuple[list[int], float]:
        """How many steps fell under each of `LATENCY_BOUNDS` or over all, and their total time."""
        with self._lock:
            return self._by_latency.copy(), self._seconds

    def rate(self) -> float:
        """Steps a second, over about the last `RATE_SECONDS`."""
        now = self._clock()
        since = int(now) - RATE_SECONDS
        with self._lock:
            steps = sum(count for second, count in self._recent if second >= since)
        return steps / (now - max(since, self._began)) if steps else 0.0

    def running(self) -> list[RunningStep]:
        """The oldest first."""
        steps, now = self._running.copy().values(), self._clock()
        return [
            RunningStep(now - began, driver, sorted(set(cancellation.waits.copy().values())))
            for began, driver, cancellation in steps
        ]

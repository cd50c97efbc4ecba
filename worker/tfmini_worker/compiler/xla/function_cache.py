"""A program's functions: one for each choice of padded sizes that runs need, up to a limit."""

from __future__ import annotations

import logging
import math
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future

from tfmini_core.system import threads
from tfmini_worker.compiler.xla.function import XlaFunction
from tfmini_worker.compiler.xla.padded_sizes import Capacities, Unknown, bucket, grown
from tfmini_worker.gpu.memory import is_exhaustion
from tfmini_worker.profiling import reasons
from tfmini_worker.state.environment import Step

MAX_FUNCTIONS = 24

_log = logging.getLogger("tfmini")


class CpuFallback(Exception):
    """The CPU must run this step. The text is the reason, for a profile."""


class FunctionCache:
    def __init__(self, make: Callable[[Capacities], XlaFunction], is_strict: bool) -> None:
        self._make, self._is_strict = make, is_strict
        self._lock = threading.Lock()
        self._learnt: dict[Unknown, int] = {}  # the capacities that runs have turned out to need
        self._made: dict[tuple[int, ...], Future[XlaFunction | None]] = {}  # by the inputs' buckets
        self._count = 0

    def find(self, sizes: Mapping[Unknown, int], step: Step) -> XlaFunction:
        """For inputs of these sizes. A compilation goes on if the step is cancelled."""
        key = tuple(max(bucket(n), self._learnt.get(unknown, 1)) for unknown, n in sizes.items())
        future = self._made.get(key) or self._start(key, dict(zip(sizes, key)))
        function = future.result() if future.done() else step.cancellation.wait(future, "XLA")
        if function is None:
            raise CpuFallback(reasons.FAULT)
        return function

    def grow(self, too_small: XlaFunction, unknown: Unknown, needed: int) -> None:
        with self._lock:
            if needed > self._learnt.get(unknown, 0):
                capacity = grown(too_small.padded.assumed[unknown], needed)
                for each in too_small.padded.growing_with(unknown):
                    self._learnt[each] = max(capacity, too_small.padded.assumed.get(each, 0))
                self._made = {}

    def _start(self, key: tuple[int, ...], capacity: Capacities) -> Future[XlaFunction | None]:
        with self._lock:
            if key not in self._made and self._count < MAX_FUNCTIONS:
                self._count += 1
                self._made[key] = threads.submit(self._compile, key, {**self._learnt, **capacity})
            large_enough = [each for each in self._made if all(map(int.__ge__, each, key))]
            if not large_enough:
                raise CpuFallback(reasons.TOO_MANY_SIZES)
            return self._made[min(large_enough, key=math.prod)]

    def _compile(self, key: tuple[int, ...], capacity: Capacities) -> XlaFunction | None:
        """A fault costs speed and not the step, as on the CPU."""
        try:
            return self._make(capacity)
        except Exception as error:
            if is_exhaustion(error):  # autotuning ran out of memory, so try again later
                with self._lock:
                    self._made.pop(key, None)
                    self._count -= 1
                raise
            if self._is_strict:
                raise
            _log.warning("XLA could not compile a graph, which runs on the CPU", exc_info=True)
            return None

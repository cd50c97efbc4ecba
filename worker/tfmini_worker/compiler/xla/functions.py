"""A program's functions: one for each choice of extents that runs have needed, up to a limit."""

from __future__ import annotations

import logging
import math
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future

from tfmini_core.system import threads
from tfmini_worker.compiler.xla.extents import Room, Unknown, bucket, grown
from tfmini_worker.compiler.xla.function import Function
from tfmini_worker.gpu.memory import is_exhaustion
from tfmini_worker.profiling import reasons
from tfmini_worker.state.environment import Step

MOST_FUNCTIONS = 24

_log = logging.getLogger("tfmini")


class Declined(Exception):
    """The CPU must run this step. The text is the reason, for a profile."""


class Functions:
    def __init__(self, make: Callable[[Room], Function], insists: bool) -> None:
        self._make, self._insists = make, insists
        self._lock = threading.Lock()
        self._learnt: dict[Unknown, int] = {}  # the room that runs have turned out to need
        self._made: dict[tuple[int, ...], Future[Function | None]] = {}  # by the inputs' buckets
        self._count = 0

    def find(self, sizes: Mapping[Unknown, int], step: Step) -> Function:
        """For inputs of these sizes. A compilation goes on if the step is cancelled."""
        key = tuple(max(bucket(n), self._learnt.get(unknown, 1)) for unknown, n in sizes.items())
        future = self._made.get(key) or self._start(key, dict(zip(sizes, key)))
        function = future.result() if future.done() else step.cancellation.wait(future, "XLA")
        if function is None:
            raise Declined(reasons.FAULT)
        return function

    def make_room(self, cramped: Function, unknown: Unknown, needed: int) -> None:
        with self._lock:
            if needed > self._learnt.get(unknown, 0):
                room = grown(cramped.extents.assumed[unknown], needed)
                for each in cramped.extents.fellows(unknown):
                    self._learnt[each] = max(room, cramped.extents.assumed.get(each, 0))
                self._made = {}

    def _start(self, key: tuple[int, ...], room: Room) -> Future[Function | None]:
        with self._lock:
            if key not in self._made and self._count < MOST_FUNCTIONS:
                self._count += 1
                self._made[key] = threads.submit(self._compile, key, {**self._learnt, **room})
            roomy = [each for each in self._made if all(map(int.__ge__, each, key))]
            if not roomy:
                raise Declined(reasons.TOO_MANY_EXTENTS)
            return self._made[min(roomy, key=math.prod)]

    def _compile(self, key: tuple[int, ...], room: Room) -> Function | None:
        """A fault costs speed and not the step, as on the CPU."""
        try:
            return self._make(room)
        except Exception as error:
            if is_exhaustion(error):  # XLA tries kernels out, and there may be more next time
                with self._lock:
                    self._made.pop(key, None)
                    self._count -= 1
                raise
            if self._insists:
                raise
            _log.warning("XLA could not compile a graph, which runs on the CPU", exc_info=True)
            return None

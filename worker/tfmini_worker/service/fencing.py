"""Keeps steps that began before a restore from writing after it.

A worker that is slow, or frozen and later thawed, may hold gradients of weights that a restore has
since rolled back. So the session that is about to restore first evicts the other training sessions
from each task. Their steps there end before its own begin, and they must join the task again.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from tfmini_core.errors import AbortedError, OpError
from tfmini_core.system.cancellation import Cancellation
from tfmini_worker.state.environment import Step
from tfmini_worker.tiering.tiers import Runner


class Fence:
    """Lets one training session's steps run on a task, until it is closed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: list[Cancellation] = []
        self._error: OpError | None = None
        self._drained: Future[None] = Future()

    @property
    def is_closed(self) -> bool:
        return self._error is not None

    def guard(self, run: Runner) -> Runner:
        def guarded(args: Sequence[Any], step: Step) -> list[Any]:
            with self._lock:
                if self._error is not None:
                    raise self._error.copy()
                self._running.append(step.cancellation)
            try:
                return run(args, step)
            finally:
                with self._lock:
                    self._running.remove(step.cancellation)
                    if self._error is not None and not self._running:
                        self._drained.set_result(None)

        return guarded

    def close(self, cause: OpError) -> bool:
        """Cancels the session's steps here, and lets no more start. Says if any was running."""
        with self._lock:
            self._error, running = cause, list(self._running)
        for cancellation in running:
            cancellation.cancel(cause)
        return bool(running)

    def evict(self, task: str, waiter: Cancellation) -> None:
        """Returns when none of the session's steps is running here, and none can start."""
        cause = AbortedError.of(
            f"the chief is restoring or initializing the variables on {task}",
            "open a new session, as MonitoredTrainingSession does",
        )
        if self.close(cause):
            waiter.wait(self._drained, f"the steps of other workers to end on {task}")

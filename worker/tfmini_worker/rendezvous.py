"""Where a task keeps what it has sent until the receiver asks, or the request until it is sent."""

import threading
from collections import defaultdict
from concurrent.futures import Future
from typing import Any


class Rendezvous:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._steps: dict[int, dict[str, Future[list[Any]]]] = defaultdict(dict)

    def send(self, step_id: int, key: str, values: list[Any]) -> None:
        slot = self._meet(step_id, key)
        if slot.set_running_or_notify_cancel():
            slot.set_result(values)

    def receive(self, step_id: int, key: str) -> Future[list[Any]]:
        return self._meet(step_id, key)

    def forget(self, step_id: int) -> None:
        with self._lock:
            self._steps.pop(step_id, None)

    def _meet(self, step_id: int, key: str) -> Future[list[Any]]:
        """The first side to come leaves a slot, and the second takes it away."""
        with self._lock:
            slots = self._steps[step_id]
            slot = slots.pop(key, None)
            if slot is None:
                slot = slots[key] = Future()
            elif not slots:
                del self._steps[step_id]
            return slot

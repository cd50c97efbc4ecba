"""Where the values sent to a task meet the steps that want them, whichever comes first.

Everything here has an owner that takes it away again. An open step owns its slots. Values that
come before their step belong to the call that brought them, and go if that is cancelled.
"""

from __future__ import annotations

import threading
import weakref
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from tfmini_core.cancellation import Cancellation
from tfmini_core.errors import AbortedError, InvalidArgumentError, OpError
from tfmini_core.interruptible import Promise


@dataclass(slots=True)
class _Slots:
    owner: Cancellation | None = None  # the step's, once it is open
    sent: dict[str, list[Any]] = field(default_factory=dict)
    wanted: dict[str, Future[list[Any]]] = field(default_factory=dict)
    early: dict[str, Future[None]] = field(default_factory=dict)  # senders waiting for `open`


class Rendezvous:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._steps: dict[int, _Slots] = {}

    def __len__(self) -> int:
        """How many steps have something here."""
        return len(self._steps)

    def open(self, step_id: int, cancellation: Cancellation) -> None:
        """`cancellation` is the step's alone. It closes the step even if a Ctrl-C skips `close`."""
        owner = weakref.ref(cancellation)
        cancellation.listen(lambda _: self.close(step_id, owner()))
        with self._lock:
            slots = self._steps.setdefault(step_id, _Slots())
            if slots.owner is not None:
                raise AbortedError.of(f"step {step_id} is already running on this task")
            slots.owner = cancellation
            early, slots.early = slots.early, {}
        for taken in early.values():
            taken.set_result(None)

    def close(self, step_id: int, owner: Cancellation | None) -> None:
        with self._lock:
            if step_id in self._steps and self._steps[step_id].owner is owner:
                del self._steps[step_id]

    def send(
        self, step_id: int, key: str, values: list[Any], cancellation: Cancellation
    ) -> Future[None] | None:
        """None if the step is open. Otherwise the future says when it is."""
        taken: Future[None] | None = None
        with self._lock:
            slots = self._steps.get(step_id) or self._steps.setdefault(step_id, _Slots())
            wanted = slots.wanted.pop(key, None)
            if wanted is None:
                if key in slots.sent:
                    raise InvalidArgumentError.of(f"'{key}' was sent twice in step {step_id}")
                slots.sent[key] = values
                if slots.owner is None:
                    taken = slots.early[key] = Promise()
        if wanted is not None and wanted.set_running_or_notify_cancel():
            wanted.set_result(values)
        if taken is not None:
            listening = cancellation.listen(lambda error: self._withdraw(step_id, key, error))
            taken.add_done_callback(lambda _: cancellation.forget(listening))
        return taken

    def receive(self, step_id: int, key: str) -> Future[list[Any]]:
        future: Future[list[Any]] = Promise()
        with self._lock:
            slots = self._steps.get(step_id)
            if slots is None or slots.owner is None:
                raise AbortedError.of(f"step {step_id} has ended on this task")
            values = slots.sent.pop(key, None)
            if values is None:
                slots.wanted[key] = future
        if values is not None:
            future.set_result(values)
        return future

    def _withdraw(self, step_id: int, key: str, error: OpError) -> None:
        with self._lock:
            slots = self._steps.get(step_id)
            if slots is None or (taken := slots.early.pop(key, None)) is None:
                return
            del slots.sent[key]
            if not slots.early:
                del self._steps[step_id]
        taken.set_exception(error.copy())

"""Where values meet whoever asks for them, whichever comes first.

Everything here has an owner that takes it away again. An open step owns its slots. What comes while
its step is not open belongs to the call that brought it, and goes if that is cancelled.
"""

from __future__ import annotations

import threading
import weakref
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tfmini_core.errors import AbortedError, InvalidArgumentError, OpError
from tfmini_core.system.cancellation import Cancellation
from tfmini_core.system.interruptible import Promise


class _Slot(NamedTuple):
    """Left by the side that came first. Its future is set when the other comes."""

    met: Future[Any]
    values: list[Any] | None  # None if it was the receiver


@dataclass(slots=True)
class _Step:
    owner: Cancellation | None = None  # the step's, once it is open
    slots: dict[str, _Slot] = field(default_factory=dict)


class Rendezvous:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._steps: dict[int, _Step] = {}

    def __len__(self) -> int:
        """How many steps have something here."""
        return len(self._steps)

    def open(self, step_id: int, cancellation: Cancellation) -> None:
        """`cancellation` is the step's alone. It closes the step even if a Ctrl-C skips `close`."""
        owner = weakref.ref(cancellation)
        cancellation.listen(lambda _: self.close(step_id, owner()))
        with self._lock:
            step = self._steps.setdefault(step_id, _Step())
            if step.owner is not None:
                raise AbortedError.of(f"step {step_id} is already running on this task")
            step.owner = cancellation

    def close(self, step_id: int, owner: Cancellation | None) -> None:
        with self._lock:
            if step_id in self._steps and self._steps[step_id].owner is owner:
                del self._steps[step_id]

    def send(
        self, step_id: int, key: str, values: list[Any], cancellation: Cancellation
    ) -> Future[None] | None:
        """None if the values have been taken. Otherwise the future says when they are."""
        slot, is_ours = self._meet(step_id, key, values, cancellation)
        if is_ours:
            return slot.met
        if slot.met.set_running_or_notify_cancel():
            slot.met.set_result(values)
        return None

    def receive(self, step_id: int, key: str, cancellation: Cancellation) -> Future[list[Any]]:
        slot, is_ours = self._meet(step_id, key, None, cancellation)
        if is_ours:
            return slot.met
        slot.met.set_result(None)
        found: Future[list[Any]] = Promise()
        found.set_result(slot.values or [])
        return found

    def _meet(
        self, step_id: int, key: str, values: list[Any] | None, cancellation: Cancellation
    ) -> tuple[_Slot, bool]:
        """Takes the other side's slot, or else leaves one. Says whether it is the one left."""
        with self._lock:
            step = self._steps.get(step_id) or self._steps.setdefault(step_id, _Step())
            if (slot := step.slots.get(key)) is not None:
                if (slot.values is None) == (values is None):
                    verb = "asked for" if values is None else "sent"
                    raise InvalidArgumentError.of(f"'{key}' was {verb} twice in step {step_id}")
                self._remove(step_id, key)
                return slot, False
            slot = step.slots[key] = _Slot(Promise(), values)
            is_open = step.owner is not None
        if not is_open:
            listening = cancellation.listen(lambda error: self._withdraw(step_id, key, error))
            slot.met.add_done_callback(lambda _: cancellation.forget(listening))
        return slot, True

    def _withdraw(self, step_id: int, key: str, error: OpError) -> None:
        with self._lock:
            step = self._steps.get(step_id)
            slot = self._remove(step_id, key) if step and key in step.slots else None
        if slot is not None and slot.met.set_running_or_notify_cancel():
            slot.met.set_exception(error.copy())

    def _remove(self, step_id: int, key: str) -> _Slot:
        step = self._steps[step_id]
        slot = step.slots.pop(key)
        if step.owner is None and not step.slots:
            del self._steps[step_id]
        return slot

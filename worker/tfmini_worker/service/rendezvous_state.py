"""The rendezvous as a state machine: it takes events and returns effects, and does no I/O.

Under each key of a step, a message and its receiver meet once, whichever comes first. The first
leaves a slot, and every slot has an owner that removes it:

- While this task's part of the step runs, the step owns its slots, and they end with the part.
- A step that is *retained* keeps them until `CleanUp`, which is what a unary RunGraph promises.
- Any other slot belongs to the call that brought it, and is withdrawn if that is cancelled. So is
  a receiver's in a retained step, which could otherwise take a message that nobody then reads.

Parts and waiters are opaque here. They are only compared, and handed back in effects.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from tfmini_core.errors import AbortedError, InvalidArgumentError, OpError


@dataclass(slots=True)
class Start:
    step_id: int
    part: Any
    is_retained: bool = False


@dataclass(slots=True)
class Finish:
    step_id: int
    part: Any
    error: OpError | None = None


@dataclass(slots=True)
class Send:
    step_id: int
    key: str
    values: list[Any]
    receiver: str = ""  # the task that must ask for it before the part may finish, if any


@dataclass(slots=True)
class Receive:
    step_id: int
    key: str
    waiter: Any


@dataclass(slots=True)
class Drain:
    """A running part waits until `receiver` has taken all that was sent for it."""

    step_id: int
    receiver: str
    waiter: Any


@dataclass(slots=True)
class Withdraw:
    """The call that brought a `Send` or a `Receive` has been cancelled."""

    step_id: int
    key: str
    waiter: Any  # None for a `Send`
    error: OpError


@dataclass(slots=True)
class CleanUp:
    step_id: int | None  # None for every step


@dataclass(slots=True)
class Wake:
    waiter: Any
    values: list[Any] | None  # None for a `Drain`


@dataclass(slots=True)
class Fail:
    waiter: Any
    error: OpError


@dataclass(slots=True)
class Cancel:
    part: Any
    error: OpError


@dataclass(slots=True)
class WatchCall:
    """Asks for a `Withdraw` of this slot if the call that has just left it is cancelled."""

    step_id: int
    key: str
    waiter: Any


Event: TypeAlias = Start | Finish | Send | Receive | Drain | Withdraw | CleanUp
Effect: TypeAlias = Wake | Fail | Cancel | WatchCall


@dataclass(slots=True)
class _StepState:
    slots: dict[str, Send | Receive] = field(default_factory=dict)
    parts: tuple[Any, ...] = ()  # that are running; only a retained step may have several
    is_retained: bool = False
    drain: Drain | None = None
    error: OpError | None = None  # of the first part that failed, for receivers that come later


class RendezvousState:
    def __init__(self) -> None:
        self.steps: dict[int, _StepState] = {}

    def handle(self, event: Event) -> list[Effect]:
        """An event that breaks the protocol raises, and changes nothing."""
        return _TRANSITIONS[type(event)](self, event)

    def _meet(self, event: Send | Receive) -> list[Effect]:
        step_id, key = event.step_id, event.key
        step = self.steps.get(step_id) or self.steps.setdefault(step_id, _StepState())
        first = step.slots.get(key)
        if first is None:
            if isinstance(event, Send):
                step.slots[key] = event
                return [] if step.parts or step.is_retained else [WatchCall(step_id, key, None)]
            if step.error is not None:
                return [Fail(event.waiter, step.error)]
            step.slots[key] = event
            is_owned = step.parts and not step.is_retained
            return [] if is_owned else [WatchCall(step_id, key, event.waiter)]
        if isinstance(first, Receive) and isinstance(event, Send):
            wake = Wake(first.waiter, event.values)
        elif isinstance(first, Send) and isinstance(event, Receive):
            wake = Wake(event.waiter, first.values)
        else:
            verb = "sent" if isinstance(event, Send) else "asked for"
            raise InvalidArgumentError.of(f"'{key}' was {verb} twice in step {step_id}")
        self._remove(step_id, key)
        return [wake] if step.drain is None else [wake, *self._drain(step.drain)]

    def _drain(self, event: Drain) -> list[Effect]:
        if (step := self.steps.get(event.step_id)) is not None and step.parts:
            for slot in step.slots.values():
                if isinstance(slot, Send) and slot.receiver == event.receiver:
                    step.drain = event
                    return []
            step.drain = None
        return [Wake(event.waiter, None)]

    def _start(self, event: Start) -> list[Effect]:
        step = self.steps.setdefault(event.step_id, _StepState())
        if (step.parts or step.is_retained) and not (step.is_retained and event.is_retained):
            raise AbortedError.of(f"step {event.step_id} is already running on this task")
        if step.error is not None:
            raise step.error.copy()
        step.parts += (event.part,)
        step.is_retained = event.is_retained
        return []

    def _finish(self, event: Finish) -> list[Effect]:
        step = self.steps.get(event.step_id)
        if step is None or event.part not in step.parts:  # it was refused, or has finished before
            return []
        if not step.is_retained:
            del self.steps[event.step_id]
            if not step.slots and step.drain is None:
                return []
            ended = AbortedError.of(f"step {event.step_id} has ended on this task")
            return _fail_waiters(step, event.error or ended)
        step.parts = tuple(part for part in step.parts if part != event.part)
        if event.error is None or step.error is not None:
            return []
        step.error = event.error
        return _abort(step, event.error)

    def _withdraw(self, event: Withdraw) -> list[Effect]:
        step = self.steps.get(event.step_id)
        slot = None if step is None else step.slots.get(event.key)
        waiter = slot.waiter if isinstance(slot, Receive) else None
        if slot is None or waiter != event.waiter:
            return []
        self._remove(event.step_id, event.key)
        return [] if waiter is None else [Fail(waiter, event.error)]

    def _clean_up(self, event: CleanUp) -> list[Effect]:
        effects: list[Effect] = []
        for step_id in list(self.steps) if event.step_id is None else [event.step_id]:
            step = self.steps.get(step_id)
            # A running step that is not retained ends with its own call.
            if step is not None and (step.is_retained or not step.parts):
                del self.steps[step_id]
                effects += _abort(step, AbortedError.of(f"step {step_id} was cleaned up"))
        return effects

    def _remove(self, step_id: int, key: str) -> None:
        step = self.steps[step_id]
        del step.slots[key]
        if not (step.parts or step.slots or step.is_retained):
            del self.steps[step_id]


# A table, since a `match` tries its cases in turn and every message passes through here twice.
_TRANSITIONS: dict[type[Event], Callable[[RendezvousState, Any], list[Effect]]] = {
    Start: RendezvousState._start,
    Finish: RendezvousState._finish,
    Send: RendezvousState._meet,
    Receive: RendezvousState._meet,
    Drain: RendezvousState._drain,
    Withdraw: RendezvousState._withdraw,
    CleanUp: RendezvousState._clean_up,
}


def _abort(step: _StepState, error: OpError) -> list[Effect]:
    return [*(Cancel(part, error) for part in step.parts), *_fail_waiters(step, error)]


def _fail_waiters(step: _StepState, error: OpError) -> list[Effect]:
    waiters = [slot.waiter for slot in step.slots.values() if isinstance(slot, Receive)]
    if step.drain is not None:
        waiters.append(step.drain.waiter)
    step.slots = {key: slot for key, slot in step.slots.items() if isinstance(slot, Send)}
    step.drain = None
    return [Fail(waiter, error) for waiter in waiters]

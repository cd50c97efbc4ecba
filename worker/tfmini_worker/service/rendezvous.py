"""Where a step's messages meet their receivers, whether those call on a link or with unary calls.

`RendezvousState` decides. This shell has the lock, and turns effects into calls on futures and
cancellations. It makes those outside the lock, since their callbacks may come back here.
"""

from __future__ import annotations

import threading
import weakref
from concurrent.futures import Future
from typing import Any

from tfmini_core.system.cancellation import Cancellation
from tfmini_core.system.interruptible import Promise
from tfmini_worker.service import rendezvous_state as state


class Rendezvous:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._state = state.RendezvousState()

    def __len__(self) -> int:
        """How many steps have something here."""
        return len(self._state.steps)

    def start(self, step_id: int, part: Cancellation, is_retained: bool = False) -> None:
        """`part` is this run's alone. Cancelling it finishes the run, as Ctrl-C may skip that."""
        weak_part = weakref.ref(part)  # or the listener would make a cycle
        part.listen(lambda error: self._handle(state.Finish(step_id, weak_part(), error)))
        self._handle(state.Start(step_id, part, is_retained))

    def finish(self, step_id: int, part: Cancellation) -> None:
        self._handle(state.Finish(step_id, part, part.error))

    def send(
        self, step_id: int, key: str, values: list[Any], call: Cancellation, receiver: str = ""
    ) -> bool:
        """Says whether the values are left in a running step, for `receiver` to ask for."""
        return not self._handle(state.Send(step_id, key, values, receiver), call)

    def receive(self, step_id: int, key: str, call: Cancellation) -> Future[list[Any]]:
        received: Future[list[Any]] = Promise()
        self._handle(state.Receive(step_id, key, received), call)
        return received

    def drain(self, step_id: int, receiver: str) -> Future[None]:
        """Is done when `receiver` has taken all that the running part has sent for it."""
        drained: Future[None] = Promise()
        self._handle(state.Drain(step_id, receiver, drained))
        return drained

    def clean_up(self, step_id: int | None = None) -> None:
        """Ends a retained step or, by default, all of them."""
        self._handle(state.CleanUp(step_id))

    def _handle(self, event: state.Event, call: Cancellation | None = None) -> list[state.Effect]:
        with self._lock:
            effects = self._state.handle(event)
        for effect in effects:
            match effect:
                case state.Wake() if effect.waiter.set_running_or_notify_cancel():
                    effect.waiter.set_result(effect.values)
                case state.Fail() if effect.waiter.set_running_or_notify_cancel():
                    effect.waiter.set_exception(effect.error.copy())
                case state.Cancel():
                    effect.part.cancel(effect.error)
                case state.WatchCall() if call is not None:
                    self._watch(effect, call)
        return effects

    def _watch(self, slot: state.WatchCall, call: Cancellation) -> None:
        listening = call.listen(
            lambda error: self._handle(state.Withdraw(slot.step_id, slot.key, slot.waiter, error))
        )
        if slot.waiter is not None:  # the listener would keep the future, and so its values
            slot.waiter.add_done_callback(lambda _: call.forget(listening))

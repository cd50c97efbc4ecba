"""How this task's part of a step sends messages to the other parts, and receives theirs."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from tfmini_core.services.interfaces import Call, Cluster, Message
from tfmini_core.system.interruptible import Promise
from tfmini_worker.service.rendezvous import Rendezvous
from tfmini_worker.state.environment import DEAD


class StepMailbox:
    """A receiver asks the sender with RecvTensor as soon as its part starts, and is answered as
    soon as the values are made. Where the step's own RunGraph links the two tasks, the values go
    along with that instead, which saves the request.
    """

    def __init__(
        self,
        rendezvous: Rendezvous,
        cluster: Cluster,
        step_id: int,
        call: Call,
        retained_key: Callable[[str], str] | None,
    ) -> None:
        self._rendezvous = rendezvous
        self._cluster = cluster
        self._step_id = step_id
        self._call = call
        self._routes = call.routes or {}
        self._retained_key = retained_key
        self._late_receivers: set[str] = set()  # the tasks that had not asked when we sent

    def send(self, task: str, key: str, values: list[Any]) -> None:
        message = [None if value is DEAD else value for value in values]
        cancellation = self._call.cancellation
        if route := self._routes.get(task):
            route(key, message)
        elif self._retained_key is not None:
            self._rendezvous.send(self._step_id, self._retained_key(key), message, cancellation)
        elif self._rendezvous.send(self._step_id, key, message, cancellation, task):
            self._late_receivers.add(task)

    def receive(self, task: str, key: str) -> Future[list[Any]]:
        if task in self._routes:
            return self._rendezvous.receive(self._step_id, key, self._call.cancellation)
        if self._retained_key is not None:
            key = self._retained_key(key)
        arrived: Future[list[Any]] = Promise()
        asked = self._cluster.worker(task).recv_tensor(self._step_id, key, self._call)
        asked.add_done_callback(lambda done: _forward_result(done, arrived))
        return arrived

    def wait_until_taken(self) -> None:
        """Finishing the part drops the messages that nobody has asked for yet, so it waits here."""
        for task in self._late_receivers:
            drained = self._rendezvous.drain(self._step_id, task)
            if not drained.done():
                self._call.cancellation.wait(drained, f"{task} to ask for the tensors made for it")
        self._call.cancellation.check()


def as_values(message: Message) -> list[Any]:
    return [DEAD if value is None else value for value in message]


def _forward_result(asked: Future[Message], arrived: Future[list[Any]]) -> None:
    if not arrived.set_running_or_notify_cancel():
        return
    if error := asked.exception():
        arrived.set_exception(error)
    else:
        arrived.set_result(as_values(asked.result()))

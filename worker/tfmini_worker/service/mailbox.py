"""How one step's part trades values with the others."""

from __future__ import annotations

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

    def __init__(self, rendezvous: Rendezvous, cluster: Cluster, step_id: int, call: Call) -> None:
        self._rendezvous = rendezvous
        self._cluster = cluster
        self._step_id = step_id
        self._call = call
        self._routes = call.routes or {}
        self._untaken: dict[Future[None], str] = {}

    def send(self, task: str, key: str, values: list[Any]) -> None:
        message = [None if value is DEAD else value for value in values]
        if route := self._routes.get(task):
            route(key, message)
        elif taken := self._rendezvous.send(self._step_id, key, message, self._call.cancellation):
            self._untaken[taken] = task
            taken.add_done_callback(self._untaken.pop)

    def receive(self, task: str, key: str) -> Future[list[Any]]:
        if task in self._routes:
            return self._rendezvous.receive(self._step_id, key, self._call.cancellation)
        arrived: Future[list[Any]] = Promise()
        asked = self._cluster.worker(task).recv_tensor(self._step_id, key, self._call)
        asked.add_done_callback(lambda done: _pass_on(done, arrived))
        return arrived

    def wait_until_taken(self) -> None:
        """The part is not done before this, since the step's end would drop what it sent."""
        for taken, task in self._untaken.copy().items():
            self._call.cancellation.wait(taken, f"{task} to ask for the tensors made for it")
        self._call.cancellation.check()


def as_values(message: Message) -> list[Any]:
    return [DEAD if value is None else value for value in message]


def _pass_on(asked: Future[Message], arrived: Future[list[Any]]) -> None:
    if not arrived.set_running_or_notify_cancel():
        return
    if error := asked.exception():
        arrived.set_exception(error)
    else:
        arrived.set_result(as_values(asked.result()))

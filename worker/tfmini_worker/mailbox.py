"""How one step's part trades values with the others: each is pushed as soon as it is made."""

from __future__ import annotations

from concurrent.futures import Future
from typing import Any

from tfmini_core.errors import as_op_error
from tfmini_core.services import Call, Cluster
from tfmini_worker.environment import DEAD
from tfmini_worker.rendezvous import Rendezvous


class PushMailbox:
    """Values go along with the step's RunGraph where it links the two tasks, and need no receipt:
    if that link breaks, the step fails on both. Elsewhere the part is not done until it has a
    receipt for all that it sent, so a value that is lost fails the step and never stalls it.
    """

    def __init__(self, rendezvous: Rendezvous, cluster: Cluster, step_id: int, call: Call) -> None:
        self._rendezvous = rendezvous
        self._cluster = cluster
        self._step_id = step_id
        self._call = call
        self._awaited: dict[Future[Any], str] = {}

    def send(self, task: str, key: str, values: list[Any]) -> None:
        message = [None if value is DEAD else value for value in values]
        if route := (self._call.routes or {}).get(task):
            route(key, message)
            return
        receipt = self._cluster.worker(task).send_tensors(self._step_id, key, message, self._call)
        if receipt is not None:
            self._awaited[receipt] = task
            receipt.add_done_callback(self._note_receipt)

    def receive(self, task: str, key: str) -> Future[list[Any]]:
        return self._rendezvous.receive(self._step_id, key)

    def wait_for_receipts(self) -> None:
        for receipt, task in self._awaited.copy().items():
            self._call.cancellation.wait(receipt, f"{task} to take the tensors sent to it")
        self._call.cancellation.check()

    def _note_receipt(self, receipt: Future[Any]) -> None:
        if error := receipt.exception():
            self._call.cancellation.cancel(as_op_error(error))
        del self._awaited[receipt]

"""Drives one step: a RunGraph for each part, all in flight at once."""

import random
from collections.abc import Sequence
from concurrent.futures import Future, wait
from typing import NamedTuple

from tfmini_core.dtypes import Array
from tfmini_core.errors import as_op_error
from tfmini_core.services import Call, WorkerService
from tfmini_master.passes.partition import Part

_step_ids = random.SystemRandom()  # a user's random.seed must not make two masters' ids collide


class RegisteredPart(NamedTuple):
    task: str
    worker: WorkerService
    handle: str
    part: Part


class Plan:
    def __init__(self, parts: Sequence[RegisteredPart], feeds: int, fetches: int) -> None:
        """The first part runs on the caller's thread, so it should be the master's own."""
        self.parts = parts
        self._fetches = fetches
        self._is_whole = len(parts) == 1 and len(parts[0].part.args) == feeds

    def run(self, feeds: Sequence[Array], call: Call) -> list[Array]:
        if self._is_whole:
            only = self.parts[0]
            return only.worker.run_graph(only.handle, 0, feeds, call)
        with call.cancellation.child() as cancellation:
            values = self._run_parts(feeds, Call(cancellation, report=call.report))
        placed = {
            index: value
            for each, results in zip(self.parts, values)
            for index, value in zip(each.part.results, results)
        }
        return [placed[index] for index in range(self._fetches)]

    def _run_parts(self, feeds: Sequence[Array], call: Call) -> list[list[Array]]:
        """A failure cancels `call`, which ends the other parts and keeps the first cause."""
        step_id = _step_ids.getrandbits(62) + 1
        args = [[feeds[index] for index in each.part.args] for each in self.parts]
        started: list[Future[list[Array]]] = []

        def on_done(future: Future[list[Array]]) -> None:
            if error := future.exception():
                call.cancellation.cancel(as_op_error(error))

        try:
            for each, own in zip(self.parts[1:], args[1:]):
                started.append(each.worker.start_graph(each.handle, step_id, own, call))
                started[-1].add_done_callback(on_done)
            values = [
                each.worker.run_graph(each.handle, step_id, args[0], call) for each in self.parts[:1]
            ]
            for each, future in zip(self.parts[1:], started):
                values.append(call.cancellation.wait(future, f"{each.task} to finish its part"))
            return values
        except BaseException as error:
            call.cancellation.cancel(as_op_error(error))
            wait(started)
            for each in self.parts:
                each.worker.cleanup_graph(step_id)
            if isinstance(error, Exception):
                call.cancellation.check()
            raise

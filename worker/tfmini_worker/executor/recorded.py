"""An Execution that tells the step's Recorder about each unit. Only traced steps use it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfmini_worker.executor.execution import Execution
from tfmini_worker.executor.units import RecvUnit, SendUnit, Unit
from tfmini_worker.profiling.recorder import Recorder
from tfmini_worker.state.environment import Step

if TYPE_CHECKING:
    from tfmini_worker.executor.executor import Executor


class RecordedExecution(Execution):
    def __init__(self, executor: Executor, args: Sequence[Any], step: Step, to: Recorder) -> None:
        super().__init__(executor, args, step)
        self._recorder = to
        self._starts: dict[Unit, int] = {}
        self._ends: dict[Unit, int] = {}  # of those that ended while this thread was elsewhere

    def _start(self, unit: Unit, args: list[Any]) -> None:
        if unit.node.op == "_While":
            self._recorder.enter_loop()
        self._starts[unit] = time.monotonic_ns()
        super()._start(unit, args)
        if self._in_flight is not None and unit in self._in_flight.pending:
            ends = self._ends
            future = self._in_flight.pending[unit]
            future.add_done_callback(lambda _: ends.setdefault(unit, time.monotonic_ns()))

    def _complete(self, unit: Unit, outputs: Sequence[Any]) -> None:
        if unit in self._starts:  # or else it is dead
            end = self._ends.get(unit) or time.monotonic_ns()
            self._note(unit, self._starts.pop(unit), end, outputs)
        super()._complete(unit, outputs)

    def _note(self, unit: Unit, start: int, end: int, outputs: Sequence[Any]) -> None:
        recorder, inputs = self._recorder, [self._values[slot] for slot in unit.inputs]
        if isinstance(unit, SendUnit | RecvUnit):
            key = ":".join(map(str, (unit.node.attrs["message"], *self._step.iteration)))
            # The tensors of a message travel together, so the first is charged for them all. The
            # others leave when it leaves, and arrive when it arrives.
            carried, instant = (inputs, start) if isinstance(unit, SendUnit) else (outputs, end)
            for index, (node, value) in enumerate(zip(unit.nodes, carried)):
                times = (instant, instant) if index else (start, end)
                recorder.note(node, *times, [value], message=f"{key}/{index}")
        elif unit.node.op == "_While":
            recorder.leave_loop(start, end)
        elif unit.node.op != "_Region":  # a region records its own nodes
            allocated = 0 if unit.node.op == "_Read" else _new_bytes(outputs, inputs)
            recorder.note(unit.node, start, end, outputs, allocated)


def _new_bytes(outputs: Sequence[Any], inputs: Sequence[Any]) -> int:
    arrays = [value for value in inputs if isinstance(value, np.ndarray)]
    return sum(
        value.nbytes
        for value in outputs
        if isinstance(value, np.ndarray) and not any(np.may_share_memory(value, x) for x in arrays)
    )

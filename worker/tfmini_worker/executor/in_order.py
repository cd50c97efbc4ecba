"""Runs one iteration of a loop in a fixed order, as counting inputs costs more than small units.

As long as each unit runs on the calling thread, every iteration runs them in the same order, so
that order is worked out once. An iteration follows it up to the first unit that is heavy or may
wait, and counts inputs as usual from there.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from tfmini_worker.executor.execution import Execution
from tfmini_worker.executor.units import Unit
from tfmini_worker.state.environment import DEAD

if TYPE_CHECKING:
    from tfmini_worker.executor.executor import Executor


class ScheduledUnit(NamedTuple):
    unit: Unit
    freed: list[int]  # the slots that no later unit reads


def plan_schedule(executor: Executor) -> list[ScheduledUnit]:
    counts = executor.roots.copy(), executor.in_degrees.copy(), executor.readers.copy()
    return list(_schedule_units(executor, *counts))


def _schedule_units(
    executor: Executor, ready: list[int], in_degrees: list[int], readers: list[int]
) -> Iterator[ScheduledUnit]:
    """Does an Execution's bookkeeping on these lists, one unit at a time."""
    while ready:
        unit = executor.units[heapq.heappop(ready)]
        for slot in unit.inputs:
            readers[slot] -= 1
        for successor in unit.successors:
            in_degrees[successor] -= 1
            if not in_degrees[successor]:
                heapq.heappush(ready, successor)
        freed = [slot for slot in (*unit.inputs, *unit.outputs) if not readers[slot]]
        yield ScheduledUnit(unit, freed)


class InOrderExecution(Execution):
    def _begin(self) -> None:
        done = self._run_cheap_units()
        if done < len(self._executor.schedule):
            schedule = _schedule_units(self._executor, self._ready, self._in_degrees, self._readers)
            for _ in range(done):
                next(schedule)
            self._run_ready()

    def _run_cheap_units(self) -> int:
        """Follows the schedule as far as it can, and returns how many units it has run."""
        values, step = self._values, self._step
        for number, (unit, freed) in enumerate(self._executor.schedule):
            if step.cancellation.error is not None:
                step.cancellation.check()
            if unit.dead_if and any(values[slot] is DEAD for slot in unit.dead_if):
                for slot in unit.outputs:
                    values[slot] = DEAD
                if unit.dead_flag >= 0:
                    values[unit.dead_flag] = DEAD
            else:
                args = [values[slot] for slot in unit.inputs]
                try:
                    unit.prepare(args)
                    if unit.heavy or unit.output_bytes or unit.waits or unit.own_thread:
                        return number
                    outputs = unit.unpack(unit.run(args, step))
                except Exception as error:
                    raise self._located_error(unit, error) from error.__cause__
                for slot, value in zip(unit.outputs, outputs, strict=True):
                    values[slot] = value
                # A variable whose value is still held has to be copied for its next update.
                value = outputs = ()
            for slot in freed:
                if values[slot] is not DEAD:
                    values[slot] = None
        return len(self._executor.schedule)

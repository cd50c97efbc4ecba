"""A Run for one round of a loop, where counting inputs would cost more than the units do.

As long as each unit runs on the calling thread, every round runs them in the same order. So that
order is worked out once. A round follows it up to the first unit that needs more than a call.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from tfmini_worker.executor.run import Run
from tfmini_worker.executor.units import Unit
from tfmini_worker.state.environment import DEAD

if TYPE_CHECKING:
    from tfmini_worker.executor.program import Program


class Turn(NamedTuple):
    unit: Unit
    spent: list[int]  # the slots that no later unit reads


def plan_turns(program: Program) -> list[Turn]:
    counts = program.roots.copy(), program.missing.copy(), program.readers.copy()
    return list(_take_turns(program, *counts))


def _take_turns(
    program: Program, ready: list[int], missing: list[int], readers: list[int]
) -> Iterator[Turn]:
    """Does a Run's bookkeeping on these lists, for one unit at a time."""
    while ready:
        unit = program.units[heapq.heappop(ready)]
        for slot in unit.inputs:
            readers[slot] -= 1
        for successor in unit.successors:
            missing[successor] -= 1
            if not missing[successor]:
                heapq.heappush(ready, successor)
        yield Turn(unit, [slot for slot in (*unit.inputs, *unit.outputs) if not readers[slot]])


class InOrderRun(Run):
    def _begin(self) -> None:
        done = self._run_cheap_units()
        if done < len(self._program.turns):
            turns = _take_turns(self._program, self._ready, self._missing, self._readers)
            for _ in range(done):
                next(turns)
            self._run_ready()

    def _run_cheap_units(self) -> int:
        """Gives the number of turns that have been taken."""
        values, step = self._values, self._step
        for number, (unit, spent) in enumerate(self._program.turns):
            if step.cancellation.error is not None:
                step.cancellation.check()
            if unit.guards and any(values[slot] is DEAD for slot in unit.guards):
                for slot in unit.outputs:
                    values[slot] = DEAD
                if unit.done >= 0:
                    values[unit.done] = DEAD
            else:
                args = [values[slot] for slot in unit.inputs]
                try:
                    unit.prepare(args)
                    if unit.heavy or unit.makes or unit.waits or unit.own_thread:
                        return number
                    outputs = unit.unpack(unit.run(args, step))
                except Exception as error:
                    raise self._blame(unit, error) from error.__cause__
                for slot, value in zip(unit.outputs, outputs, strict=True):
                    values[slot] = value
                # A variable whose value is still held has to be copied for its next update.
                value = outputs = ()
            for slot in spent:
                if values[slot] is not DEAD:
                    values[slot] = None
        return len(self._program.turns)

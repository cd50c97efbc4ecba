"""Puts a program's steps in their final order, and decides which variables must be copied."""

from __future__ import annotations

import bisect
import math
from collections import defaultdict
from collections.abc import Sequence

from tfmini_worker.compiler.cpu.steps import Call, Loop, Map, Place, Step, Use, flattened
from tfmini_worker.compiler.cpu.views import Buffer, Home


def with_effects_last(steps: Sequence[Step]) -> list[Step]:
    """First come the steps that can all run before any variable changes.

    If only those can fail, a failed run has changed nothing, and NumPy can simply redo it.
    """
    early: list[Step] = []
    late: list[Step] = []
    written_late: set[Buffer] = set()
    read_late: set[Buffer] = set()
    is_fenced = False
    for step in steps:
        if (
            is_fenced
            or step.has_effect
            or any(x.buffer in written_late for x in (*step.reads, *step.writes))
            or any(x.buffer in read_late for x in step.writes)
        ):
            late.append(step)
            written_late.update(x.buffer for x in step.writes)
            read_late.update(x.buffer for x in step.reads)
            is_fenced |= step.is_fence
        else:
            early.append(step)
    return early + late


def written_before_checks(steps: Sequence[Step]) -> list[Buffer]:
    """The variables that a failed run may have changed."""
    last_check = max((index for index, step in enumerate(steps) if step.can_fail), default=-1)
    written = (x.buffer for step in steps[: last_check + 1] for x in step.writes)
    return [buffer for buffer in dict.fromkeys(written) if buffer.home is Home.VARIABLE]


def without_snapshots(
    steps: Sequence[Step], snapshots: Sequence[Step], leaves_references: bool
) -> list[Step]:
    """Reads variables in place, wherever that gives the same values as a copy would.

    With `leaves_references`, some results are read through references after the last step.
    """
    uses, storage, dropped = _Uses(steps, leaves_references), dict[Buffer, Buffer](), set[Step]()
    for step in snapshots:
        variable, copy = step.reads[0].buffer, step.writes[0].buffer
        if copy.home is Home.SCRATCH and not uses.is_overwritten(variable, copy, step):
            storage[copy] = variable
            dropped.add(step)

    def rewritten(block: Sequence[Step]) -> list[Step]:
        for step in block:
            if isinstance(step, Loop):
                step.head, step.body = rewritten(step.head), rewritten(step.body)
                step.summarize()
            for index, x in enumerate(step.reads):
                if x.buffer in storage:
                    step.reads[index] = x._replace(buffer=storage[x.buffer])
        return [step for step in block if step not in dropped]

    return rewritten(steps)


class _Uses:
    """When each buffer is used, by position among the flattened steps."""

    def __init__(self, steps: Sequence[Step], leaves_references: bool) -> None:
        self._steps = list(flattened(steps))
        self._positions = {step: index for index, step in enumerate(self._steps)}
        self._last_read: dict[Buffer, float] = {}
        self._writes: defaultdict[Buffer, list[int]] = defaultdict(list)
        self._shared: set[Buffer] = set()
        self._last_reference = math.inf if leaves_references else -1.0  # or list, that is used
        for index, step in enumerate(self._steps):
            self._note(index, step)
        loops = [step for step in self._steps if isinstance(step, Loop)]
        if any(loop.has_effect for loop in loops):
            # Such a program lets other steps at its variables between the rounds of any loop.
            for buffer, positions in self._writes.items():
                if buffer.home is Home.VARIABLE:
                    positions += [self._positions[loop] for loop in loops]
                    positions.sort()

    def _note(self, index: int, step: Step) -> None:
        end: float = index
        reads, writes = step.reads, step.writes
        if isinstance(step, Loop):  # what it reads from outside, it needs until after its last step
            end = index + sum(1 for _ in flattened([step])) - 0.5
            reads, writes = [x for x in reads if x.buffer.depth <= step.predicate.depth], []
        for x in reads:
            self._last_read[x.buffer] = max(self._last_read.get(x.buffer, -1), end)
        for x in writes:
            self._writes[x.buffer].append(index)
        if isinstance(step, Call):
            places = (each for each in step.arguments if isinstance(each, Place))
            self._shared.update(x.view(step).buffer for x in places if x.use is Use.ADDRESS)
        buffers = (x.buffer for x in (*step.reads, *step.writes))
        if any(each.home is Home.REFERENCE or each.list_rank is not None for each in buffers):
            self._last_reference = max(self._last_reference, end)

    def is_overwritten(self, variable: Buffer, copy: Buffer, snapshot: Step) -> bool:
        """Whether the variable changes while the copy that the snapshot makes is still needed."""
        writes, last = self._writes[variable], self._last_read.get(copy, -1)
        if copy in self._shared:
            return bool(writes) and writes[0] <= max(last, self._last_reference)
        later = bisect.bisect(writes, self._positions[snapshot])
        if later == len(writes) or last < (write := writes[later]):
            return False
        return last > write or not _is_in_place(self._steps[write], copy, variable)


def _is_in_place(step: Step, copy: Buffer, variable: Buffer) -> bool:
    """Whether the step reads each element only at the moment that it replaces it."""
    touched = (x for x in (*step.reads, *step.writes) if x.buffer in (copy, variable))
    return isinstance(step, Map) and len({x.access for x in touched}) == 1

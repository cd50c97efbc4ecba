"""Puts a region's steps in their final order, and drops those that are not needed."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Sequence

from tfmini_worker.compiler.steps import Map, Step
from tfmini_worker.compiler.tensors import Buffer, Home


def without_unused(steps: Sequence[Step]) -> list[Step]:
    """Keeps what can fail, and what an output or a variable needs."""
    needed: set[Buffer] = set()
    kept = []
    for step in reversed(steps):
        buffers = [x.buffer for x in step.writes]
        if step.can_fail or any(b.home is not Home.ARENA or b in needed for b in buffers):
            kept.append(step)
            needed.update(x.buffer for x in step.reads)
            needed.update(buffers)  # it may add to what an earlier step left there
    return kept[::-1]


def split_at_effects(steps: Sequence[Step]) -> tuple[list[Step], list[Step]]:
    """The steps that can all run before any variable changes, and the rest.

    If only the first can fail, a failed run has changed nothing, and NumPy can simply redo it.
    """
    early: list[Step] = []
    late: list[Step] = []
    written_late: set[Buffer] = set()
    read_late: set[Buffer] = set()
    for step in steps:
        if (
            step.has_effect
            or any(x.buffer in written_late for x in (*step.reads, *step.writes))
            or any(x.buffer in read_late for x in step.writes)
        ):
            late.append(step)
            written_late.update(x.buffer for x in step.writes)
            read_late.update(x.buffer for x in step.reads)
        else:
            early.append(step)
    return early, late


def without_snapshots(steps: Sequence[Step], snapshots: Sequence[Step]) -> list[Step]:
    """Reads variables in place, wherever that gives the same values as a copy would."""
    position = {step: index for index, step in enumerate(steps)}
    last_read: dict[Buffer, int] = {}
    writes: defaultdict[Buffer, list[int]] = defaultdict(list)
    for index, step in enumerate(steps):
        for x in step.reads:
            last_read[x.buffer] = index
        for x in step.writes:
            writes[x.buffer].append(index)

    storage: dict[Buffer, Buffer] = {}
    dropped: set[Step] = set()
    for step in snapshots:
        variable, copy = step.reads[0].buffer, step.writes[0].buffer
        if step not in position or copy.home is not Home.ARENA:
            continue
        later = bisect.bisect(writes[variable], position[step])
        next_write = writes[variable][later] if later < len(writes[variable]) else len(steps)
        if last_read[copy] < next_write or (
            last_read[copy] == next_write and _is_in_place(steps[next_write], copy, variable)
        ):
            storage[copy] = variable
            dropped.add(step)

    kept = [step for step in steps if step not in dropped]
    for step in kept:
        for index, x in enumerate(step.reads):
            if x.buffer in storage:
                step.reads[index] = x._replace(buffer=storage[x.buffer])
    return kept


def _is_in_place(step: Step, copy: Buffer, variable: Buffer) -> bool:
    """Whether the step reads each element only at the moment that it replaces it."""
    touched = (x for x in (*step.reads, *step.writes) if x.buffer in (copy, variable))
    return isinstance(step, Map) and len({x.access for x in touched}) == 1

"""Puts the statements in their final order, and decides which variables must be copied."""

from __future__ import annotations

import bisect
import math
from collections import defaultdict
from collections.abc import Sequence

from tfmini_worker.compiler.cpu.statements import (
    CallStmt,
    LoopStmt,
    MapStmt,
    Stmt,
    Use,
    ViewRef,
    flattened,
)
from tfmini_worker.compiler.cpu.views import CpuBuffer, Space


def with_effects_last(stmts: Sequence[Stmt]) -> list[Stmt]:
    """First come the statements that can all run before any variable changes.

    If only those can fail, a failed run has changed nothing, and NumPy can simply redo it.
    """
    early: list[Stmt] = []
    late: list[Stmt] = []
    written_late: set[CpuBuffer] = set()
    read_late: set[CpuBuffer] = set()
    is_fenced = False
    for stmt in stmts:
        if (
            is_fenced
            or stmt.has_effect
            or any(x.buffer in written_late for x in (*stmt.reads, *stmt.writes))
            or any(x.buffer in read_late for x in stmt.writes)
        ):
            late.append(stmt)
            written_late.update(x.buffer for x in stmt.writes)
            read_late.update(x.buffer for x in stmt.reads)
            is_fenced |= stmt.is_fence
        else:
            early.append(stmt)
    return early + late


def written_before_checks(stmts: Sequence[Stmt]) -> list[CpuBuffer]:
    """The variables that a failed run may have changed."""
    last_check = max((index for index, stmt in enumerate(stmts) if stmt.can_fail), default=-1)
    written = (x.buffer for stmt in stmts[: last_check + 1] for x in stmt.writes)
    return [buffer for buffer in dict.fromkeys(written) if buffer.space is Space.VARIABLE]


def without_snapshots(
    stmts: Sequence[Stmt], snapshots: Sequence[Stmt], leaves_references: bool
) -> list[Stmt]:
    """Drops each snapshot, the copy that reads a variable, if reading in place gives the same.

    With `leaves_references`, some results are read through references after the last statement.
    """
    uses = _Uses(stmts, leaves_references)
    storage, dropped = dict[CpuBuffer, CpuBuffer](), set[Stmt]()
    for stmt in snapshots:
        variable, copy = stmt.reads[0].buffer, stmt.writes[0].buffer
        if copy.space is Space.SCRATCH and not uses.is_overwritten(variable, copy, stmt):
            storage[copy] = variable
            dropped.add(stmt)

    def rewritten(block: Sequence[Stmt]) -> list[Stmt]:
        for stmt in block:
            if isinstance(stmt, LoopStmt):
                stmt.head, stmt.body = rewritten(stmt.head), rewritten(stmt.body)
                stmt.summarize()
            for index, x in enumerate(stmt.reads):
                if x.buffer in storage:
                    stmt.reads[index] = x._replace(buffer=storage[x.buffer])
        return [stmt for stmt in block if stmt not in dropped]

    return rewritten(stmts)


class _Uses:
    """When each buffer is used, by position among the flattened statements."""

    def __init__(self, stmts: Sequence[Stmt], leaves_references: bool) -> None:
        self._stmts = list(flattened(stmts))
        self._positions = {stmt: index for index, stmt in enumerate(self._stmts)}
        self._last_read: dict[CpuBuffer, float] = {}
        self._writes: defaultdict[CpuBuffer, list[int]] = defaultdict(list)
        self._retained: set[CpuBuffer] = set()
        # The position of the last use of any reference or list, which may still point at a copy.
        self._last_reference = math.inf if leaves_references else -1.0
        for index, stmt in enumerate(self._stmts):
            self._note(index, stmt)
        loops = [stmt for stmt in self._stmts if isinstance(stmt, LoopStmt)]
        if any(loop.has_effect for loop in loops):
            # A program whose loop writes variables releases their locks between the iterations of
            # any loop, so other steps may write them there.
            for buffer, positions in self._writes.items():
                if buffer.space is Space.VARIABLE:
                    positions += [self._positions[loop] for loop in loops]
                    positions.sort()

    def _note(self, index: int, stmt: Stmt) -> None:
        end: float = index
        reads, writes = stmt.reads, stmt.writes
        # What a loop reads from outside stays live until after its last statement.
        if isinstance(stmt, LoopStmt):
            end = index + sum(1 for _ in flattened([stmt])) - 0.5
            reads, writes = [x for x in reads if x.buffer.depth <= stmt.predicate.depth], []
        for x in reads:
            self._last_read[x.buffer] = max(self._last_read.get(x.buffer, -1), end)
        for x in writes:
            self._writes[x.buffer].append(index)
        if isinstance(stmt, CallStmt):
            places = (each for each in stmt.arguments if isinstance(each, ViewRef))
            self._retained.update(x.view(stmt).buffer for x in places if x.use is Use.ADDRESS)
        buffers = (x.buffer for x in (*stmt.reads, *stmt.writes))
        if any(each.space is Space.REFERENCE or each.list_rank is not None for each in buffers):
            self._last_reference = max(self._last_reference, end)

    def is_overwritten(self, variable: CpuBuffer, copy: CpuBuffer, snapshot: Stmt) -> bool:
        """Whether the variable changes while the copy that the snapshot makes is still needed."""
        writes, last = self._writes[variable], self._last_read.get(copy, -1)
        if copy in self._retained:
            return bool(writes) and writes[0] <= max(last, self._last_reference)
        later = bisect.bisect(writes, self._positions[snapshot])
        if later == len(writes) or last < (write := writes[later]):
            return False
        return last > write or not _is_in_place(self._stmts[write], copy, variable)


def _is_in_place(stmt: Stmt, copy: CpuBuffer, variable: CpuBuffer) -> bool:
    """Whether the statement reads each element only at the moment that it replaces it."""
    touched = (x for x in (*stmt.reads, *stmt.writes) if x.buffer in (copy, variable))
    return isinstance(stmt, MapStmt) and len({x.access for x in touched}) == 1

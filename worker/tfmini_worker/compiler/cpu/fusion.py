"""Fuses statements into groups, each of which becomes one loop and one kernel.

Maps of one size share a loop if whatever passes between them stays at the same flat position. A
group may begin with a CallStmt that takes an epilogue, and the maps then become that epilogue. A
statement only moves up to its last dependency or down to its first dependent, so the order stays
valid and the pass takes linear time.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence

from tfmini_worker.compiler.cpu.statements import CallStmt, LoopStmt, MapStmt, Stmt
from tfmini_worker.compiler.cpu.views import Access, CpuBuffer, Space
from tfmini_worker.compiler.ir.sizes import Size, by_divisibility, exact_quotient

_MAX_STMTS = 64  # LLVM's time grows faster than a loop's length
_MAX_STREAMS = 20  # arrays read by one loop; more would overrun the prefetcher and registers


class FusionGroup:
    def __init__(self, stmt: Stmt) -> None:
        self.call = stmt if isinstance(stmt, CallStmt) else None
        self.maps = [stmt] if isinstance(stmt, MapStmt) else []
        self.can_fail, self.has_effect = stmt.can_fail, stmt.has_effect
        self.loop = stmt if isinstance(stmt, LoopStmt) else None
        self.when = stmt.when
        self.size = stmt.size if isinstance(stmt, MapStmt) else 0  # 0 if nothing can join
        # How each buffer is touched; None stands for anywhere.
        self.reads: defaultdict[CpuBuffer, set[Access | None]] = defaultdict(set)
        self.writes: defaultdict[CpuBuffer, set[Access | None]] = defaultdict(set)
        # The flat positions at which some view's stride changes, such as a broadcast row's length.
        # One loop nest can serve all views only if each of these divides the next.
        self.cuts: set[Size] = set()
        if isinstance(stmt, MapStmt):
            self._note_map(stmt)
        else:
            self._note_call(stmt)

    def _note_map(self, stmt: MapStmt) -> None:
        for tensors, table in ((stmt.reads, self.reads), (stmt.writes, self.writes)):
            for x in tensors:
                access = x.access
                table[x.buffer].add(access)
                cut: Size = 1
                for size, _ in access.runs[:-1]:
                    cut *= size
                    self.cuts.add(cut)

    def _note_call(self, stmt: Stmt) -> None:
        columns = stmt.columns if isinstance(stmt, CallStmt) else None
        for x in stmt.reads:
            self.reads[x.buffer].add(None)
        for index, x in enumerate(stmt.writes):
            if index == 0 and columns is not None and x.buffer.space is not Space.VARIABLE:
                self.size = x.size
                self.writes[x.buffer].add(x.access)
                self.cuts.add(columns)
            else:
                self.writes[x.buffer].add(None)

    @property
    def stmts(self) -> list[Stmt]:
        return [self.call, *self.maps] if self.call else [*self.maps]

    def can_precede(self, later: FusionGroup) -> bool:
        """Whether one loop can do this group's work and then that of `later`."""
        call = self.call or later.call
        if (
            self.size == 0
            or self.size != later.size
            or self.when != later.when
            or (self.call and later.call)
            or len(self.maps) + len(later.maps) > _MAX_STMTS
            or ((self.can_fail or later.can_fail) and (self.has_effect or later.has_effect))
        ):
            return False
        cuts = by_divisibility(self.cuts | later.cuts)
        if any(exact_quotient(larger, cut) is None for cut, larger in itertools.pairwise(cuts)):
            return False
        if call and cuts[0] != call.columns:
            return False
        sources = (self.reads.keys() | later.reads.keys()) - self.writes.keys()
        if sum(buffer.size != 1 for buffer in sources) > _MAX_STREAMS:
            return False
        return not (self._disturbs(later) or later._disturbs(self))

    def _disturbs(self, other: FusionGroup) -> bool:
        """Whether this group writes a buffer that `other` touches at different positions."""
        for buffer, written in self.writes.items():
            seen = other.reads.get(buffer, set())
            if not buffer.in_parts:
                seen = seen | other.writes.get(buffer, set())
            if seen and (None in written or len(written | seen) > 1):
                return True
        return False

    def absorb(self, other: FusionGroup, is_earlier: bool) -> None:
        self.maps = other.maps + self.maps if is_earlier else self.maps + other.maps
        self.call = self.call or other.call
        self.can_fail |= other.can_fail
        self.has_effect |= other.has_effect
        self.cuts |= other.cuts
        for mine, theirs in ((self.reads, other.reads), (self.writes, other.writes)):
            for buffer, accesses in theirs.items():
                mine[buffer] |= accesses


def fuse(stmts: Sequence[Stmt]) -> list[FusionGroup]:
    """No effect moves above a statement that can fail. A loop is a group of its own."""
    groups, dependents = _pull_up(stmts)
    kept = []
    for index, group in enumerate(groups):
        first = min(dependents[index], default=None)
        if first is not None and not group.can_fail and group.can_precede(groups[first]):
            groups[first].absorb(group, is_earlier=True)
            dependents[first] |= dependents[index] - {first}
        else:
            kept.append(group)
    return kept


def _pull_up(stmts: Sequence[Stmt]) -> tuple[list[FusionGroup], list[set[int]]]:
    """Fuses each statement into its last dependency, and returns each group's dependents too."""
    groups: list[FusionGroup] = []
    dependents: list[set[int]] = []
    writers: defaultdict[CpuBuffer, set[int]] = defaultdict(set)
    readers: defaultdict[CpuBuffer, set[int]] = defaultdict(set)
    last_check = last_fence = -1
    for stmt in stmts:
        group, needs = FusionGroup(stmt), set[int]()
        for buffer in group.reads:
            needs |= writers[buffer]
        for buffer in group.writes:
            needs |= readers[buffer] if buffer.in_parts else readers[buffer] | writers[buffer]
        index = max(needs, default=-1)
        is_too_early = index <= last_fence or (group.has_effect and index <= last_check)
        if not is_too_early and not group.call and groups[index].can_precede(group):
            groups[index].absorb(group, is_earlier=False)
        else:
            index = len(groups)
            groups.append(group)
            dependents.append(set())
        for need in needs - {index}:
            dependents[need].add(index)
        for buffer in group.reads:
            readers[buffer].add(index)
        for buffer in group.writes:
            if not buffer.in_parts:
                readers[buffer].clear()
                writers[buffer].clear()
            writers[buffer].add(index)
        if stmt.can_fail:
            last_check = max(last_check, index)
        if stmt.is_fence:
            last_fence = index
    return groups, dependents

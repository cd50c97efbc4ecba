"""Cuts work into tiles and tasks."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tfmini_core.host import usable_cores
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.values import Int, Value, ceil_div

_TASKS_PER_CORE = 4  # so that the others can make up for a slow core
_LEAST_TASK_CYCLES = 10_000  # several times the cost of handing a task over


@dataclass(frozen=True)
class Split:
    """`total` items in `parts` runs whose sizes differ by at most one, the longer runs first."""

    total: int
    parts: int

    @staticmethod
    def at_most(total: int, size: int) -> Split:
        """The fewest runs of at most `size` items."""
        return Split(total, max(ceil_div(total, max(size, 1)), 1))

    @property
    def longest(self) -> int:
        return ceil_div(self.total, self.parts)

    def start(self, f: Builder, part: Int) -> Int:
        size, longer = divmod(self.total, self.parts)
        return part * size + f.min(part, longer) if longer else part * size

    def size(self, f: Builder, part: Int) -> Int:
        size, longer = divmod(self.total, self.parts)
        return f.select(part < longer, size + 1, size) if longer else size

    def bounds(self, f: Builder, part: Int) -> tuple[Int, Int]:
        if self.parts == 1:
            return 0, self.total
        start = self.start(f, part)
        return start, start + self.size(f, part)

    def sizes(self) -> list[int]:
        return sorted({self.longest, self.total // self.parts})


def specialize(f: Builder, value: Int, choices: Sequence[int]) -> Iterator[int]:
    """`for known in specialize(f, value, choices):` emits its block once for each choice."""
    if not isinstance(value, Value):
        yield value
    elif len(set(choices)) == 1:
        yield choices[0]
    else:
        for choice in sorted(set(choices)):
            with f.when(value.eq(choice)):
                yield choice


def unravel(index: Int, shape: Sequence[int]) -> list[Int]:
    """The coordinates of a row-major `index`."""
    coordinates: list[Int] = []
    for size in reversed(shape[1:]):
        coordinates.append(index % size if size > 1 else 0)
        index //= size
    if shape:
        coordinates.append(index if shape[0] > 1 else 0)
    return coordinates[::-1]


@functools.cache
def cores() -> int:
    """Fixed for the process, as a workspace is sized before its kernel is emitted."""
    return usable_cores()


def tasks_for(cycles: float) -> int:
    """Into how many tasks to cut work that takes one core about `cycles`."""
    return max(1, min(int(cycles / _LEAST_TASK_CYCLES), _TASKS_PER_CORE * cores()))


def is_balanced(tasks: int, wanted: int) -> bool:
    """Whether there are enough `tasks`, and they leave no core idle for long at the end."""
    even = tasks % cores() == 0 or tasks >= 12 * cores() or wanted < cores()
    return tasks >= wanted and even

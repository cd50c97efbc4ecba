"""Cuts work into tiles and tasks."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import overload

from tfmini_core.system.host import usable_cores
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.folding import all_of, any_of, equal
from tfmini_worker.compiler.native.values import Condition, Int, Value, ceil_div, greatest, least

_TASKS_PER_CORE = 4  # so that the others can make up for a slow core
_MIN_TASK_CYCLES = 10_000  # several times the cost of handing a task over


@dataclass(frozen=True)
class Split:
    """`total` items in `parts` runs whose sizes differ by at most one, the longer runs first."""

    total: Int
    parts: Int

    @staticmethod
    def at_most(total: Int, size: Int) -> Split:
        """The fewest runs of at most `size` items, and at least one."""
        return Split(total, greatest(ceil_div(total, greatest(size, 1)), 1))

    @property
    def longest(self) -> Int:
        return ceil_div(self.total, self.parts)

    def divided(self) -> Split:
        """The same split, with its division done here, instead of in each loop that walks it."""
        return _DividedSplit(self.total, self.parts, self._division())

    def _division(self) -> tuple[Int, Int]:
        """The size of the shorter runs, and how many are longer."""
        return self.total // self.parts, self.total % self.parts

    def start(self, f: Builder, part: Int) -> Int:
        size, longer = self._division()
        return part * size if longer == 0 else part * size + f.min(part, longer)

    def size(self, f: Builder, part: Int) -> Int:
        size, longer = self._division()
        return size if longer == 0 else f.select(part < longer, size + 1, size)

    def bounds(self, f: Builder, part: Int) -> tuple[Int, Int]:
        if self.parts == 1:
            return 0, self.total
        start = self.start(f, part)
        return start, start + self.size(f, part)

    def sizes(self) -> list[int]:
        """Of a split that is known while the code is built."""
        assert isinstance(self.total, int) and isinstance(self.parts, int)
        return sorted({ceil_div(self.total, self.parts), self.total // self.parts})


@dataclass(frozen=True)
class _DividedSplit(Split):
    division: tuple[Int, Int]

    @property
    def longest(self) -> Int:
        size, longer = self.division
        return size + least(longer, 1)

    def _division(self) -> tuple[Int, Int]:
        return self.division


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


def unravel(index: Int, shape: Sequence[Int]) -> list[Int]:
    """The coordinates of a row-major `index`, which must lie inside `shape`."""
    coordinates: list[Int] = []
    for size in reversed(shape[1:]):
        coordinates.append(0 if size in (0, 1) else index % size)
        index = index if size == 0 else index // size
    if shape:
        coordinates.append(0 if shape[0] == 1 else index)
    return coordinates[::-1]


@functools.cache
def cores() -> int:
    """Fixed for the process, so that equal work gives equal kernels."""
    return usable_cores()


@overload
def tasks_for(cycles: float) -> int: ...
@overload
def tasks_for(cycles: Value) -> Int: ...
def tasks_for(cycles: float | Value) -> Int:
    """Into how many tasks to cut work that takes one core about `cycles`."""
    tasks = (cycles if isinstance(cycles, Value) else int(cycles)) // _MIN_TASK_CYCLES
    return greatest(least(tasks, _TASKS_PER_CORE * cores()), 1)


def should_parallelize(cycles: Int) -> Condition:
    """Whether work that takes one core about `cycles` makes more than one task."""
    return cycles >= 2 * _MIN_TASK_CYCLES


def is_balanced(tasks: Int, wanted: Int) -> Condition:
    """Whether there are enough `tasks`, and they leave no core idle for long at the end."""
    even = any_of(equal(tasks % cores(), 0), tasks >= 12 * cores(), wanted < cores())
    return all_of(tasks >= wanted, even)

"""Says which arguments one variant of a graph's code can serve.

Code is specialised on each argument's shape. Two things are learnt along the way: which values it
must also depend on, such as a predicate, and which numbers of rows it should not. Where no
variant can serve for long, a watch finds the part of the graph whose shapes do stay the same.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfmini_worker.environment import DEAD
from tfmini_worker.executor import Program

MOST_KEYED = 8  # elements of a value that code comes to be specialised on
_LEAST_CAPACITY = 64

_layout = operator.attrgetter("shape", "dtype")


@dataclass(frozen=True, eq=False)
class Signature:
    keyed: frozenset[int] = frozenset()  # the arguments whose values are compiled in
    # The arguments that may have any number of rows, up to the capacity.
    varying: frozenset[int] = frozenset()
    capacity: int = _LEAST_CAPACITY

    def key(self, args: Sequence[Any]) -> Hashable:
        """Equal for arguments that one variant can serve."""
        if not self.varying:
            try:
                layouts = tuple(map(_layout, args))
                if self.keyed:
                    return layouts, *[args[index].tobytes() for index in self.keyed]
                return layouts
            except AttributeError:  # not every argument is an array
                pass
        parts: list[Hashable] = []
        first_of_length: dict[int, int] = {}
        for index, x in enumerate(args):
            if not isinstance(x, np.ndarray):
                parts.append(x is DEAD)
            elif index in self.keyed:
                parts.append((_layout(x), x.tobytes()))
            elif self.varies(index, x):
                twin = first_of_length.setdefault(len(x), index)
                parts.append((self.capacity, twin, x.shape[1:], x.dtype))
            else:
                parts.append(_layout(x))
        return tuple(parts)

    def stand_ins(self, args: Sequence[Any]) -> list[Any]:
        """As much of the arguments as the compiler reads, in a form that may outlast their step."""
        return [_stand_in(x, index in self.keyed) for index, x in enumerate(args)]

    def varies(self, index: int, x: Any) -> bool:
        return index in self.varying and index not in self.keyed and 0 < _rows(x) <= self.capacity

    def widened(self, runs: Sequence[Sequence[int]]) -> Signature:
        """Allows for the numbers of rows that differ between these runs, and for somewhat more."""
        columns = list(zip(*runs))
        varying = self.varying | {i for i, rows in enumerate(columns) if len(set(rows) - {0}) > 1}
        longest = max((max(columns[index]) for index in varying), default=0)
        capacity = max(self.capacity, 1 << (longest * 9 // 8).bit_length())
        return replace(self, varying=varying, capacity=capacity)


def _stand_in(x: Any, is_keyed: bool) -> Any:
    if not isinstance(x, np.ndarray):
        return x
    if is_keyed or x.size <= MOST_KEYED:
        return x.copy()
    return np.broadcast_to(np.zeros((), x.dtype), x.shape)


def count_rows(args: Sequence[Any]) -> list[int]:
    return list(map(_rows, args))


def _rows(x: Any) -> int:
    return len(x) if isinstance(x, np.ndarray) and x.ndim and not x.dtype.hasobject else 0


class ShapeWatch:
    """Finds the nodes whose shapes change, by looking at what the executor saw in a few runs."""

    def __init__(self) -> None:
        self.restless: set[str] = set()
        self.looks = 0
        self._seen: dict[str, list[Any]] = {}

    def look(self, program: Program) -> None:
        self.looks += 1
        for unit in program.units:
            if (shapes := unit.shapes) is not None:
                node, before = unit.node, self._seen.setdefault(unit.node.name, shapes)
                for ref, old, new in zip(node.inputs, before, shapes):
                    if old != new:
                        self.restless.update((node.name, ref.node))

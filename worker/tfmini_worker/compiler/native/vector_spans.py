"""Walks contiguous elements a vector at a time, and reduces them to one number."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeAlias

from tfmini_worker.compiler.native.builder import Builder, LocalVariable
from tfmini_worker.compiler.native.values import Int, Value, greatest

Combine: TypeAlias = Callable[[Value, Value], Value]  # (total, x) to the new total

ACCUMULATORS = 4  # independent totals, which hide the latency of each addition


class VectorSpan:
    """`size` elements: `whole` of them in full vectors, and the `rest` in one last vector.

    There is always a last vector, even if it is full or empty, so the code needs no branch for it.
    """

    def __init__(self, f: Builder, size: Int, lanes: int) -> None:
        self._f, self.size, self.lanes = f, size, lanes
        self.whole = greatest(size - 1, 0) // lanes * lanes
        self.rest = size - self.whole

    def last(self, first: Value) -> Value:
        """The last vector of the run that starts at `first`."""
        return self._f.load(first + self.whole, self.lanes, self.rest)

    def padded(self, last: Value, filler: float) -> Value:
        """`last`, with `filler` in the lanes past the end."""
        return self._f.select(self._f.first_lanes(self.rest, self.lanes), last, filler)

    def fold(self, step: Combine, neutral: float, first: Value) -> Value:
        """Folds the run that starts at `first`, in any order, into one scalar."""
        f, lanes, block = self._f, self.lanes, ACCUMULATORS * self.lanes
        total = f.variable(self.padded(self.last(first), neutral))

        def take(into: LocalVariable, start: Int) -> None:
            into.set(step(into.get(), f.load(first + start, lanes)))

        unrolled: Int = 0
        if not is_at_most(self.size, 2 * block):
            unrolled = self.whole // block * block
            with f.when(unrolled > 0):
                others = [f.variable(f.const(total.type, neutral)) for _ in range(ACCUMULATORS - 1)]
                with f.loop(0, unrolled, block) as start:
                    for index, each in enumerate([total, *others]):
                        take(each, start + index * lanes)
                total.set(functools.reduce(step, [each.get() for each in others], total.get()))
        with f.loop(unrolled, self.whole, lanes) as start:
            take(total, start)
        return fold_lanes(f, step, total.get())


def fold_lanes(f: Builder, step: Combine, vector: Value) -> Value:
    """Folds halves until one lane is left. The number of lanes must be a power of two."""
    while half := vector.type.lanes // 2:
        vector = step(f.shuffle(vector, range(half)), f.shuffle(vector, range(half, 2 * half)))
    return vector


def is_at_most(size: Int, limit: int) -> bool:
    """Whether that is known while the code is built."""
    return isinstance(size, int) and size <= limit

"""Decides when compiling will pay, from counts and shapes alone, so that runs repeat.

Costs are rough microseconds. Compiling is bought once the same shapes have cost a fair part of its
price in NumPy. A graph whose shapes keep changing may spend only a small share of its time on it.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

from tfmini_core.ir import Graph, Node
from tfmini_core.schema import Effect
from tfmini_worker.compiler.work import estimate_work

_LEAST_RUNS = 3
_FREE_ESTIMATES = 12
_SHAPE_RULE = 8  # which the executor runs again for each node whose shapes have changed
_PRICE_SHARE = 0.25
_MOST_ADVANCED = 500_000  # of a price, before runs have cost that much
_SPARE_SHARE = 0.05  # of all the time, which may go into compiling for shapes that come and go
_SAVED_SHARE = 0.4  # of a compiled run's cost in NumPy, which it surely saved
_RUNS_BEFORE_CUTTING = 8
_RESTLESS_KEYS = 16
_SMALL_CHANGE = 100_000
_MOST_COUNTED = 1024
# The overhead of so many rounds with the same shapes is about what compiling costs.
_ROUNDS_BEFORE_STRETCHES = 1000
_MOST_PATIENCE = 8


class Heat:
    def __init__(self, graph: Graph, is_prepaid: bool = False) -> None:
        """With `is_prepaid`, the graph was cut from one that is hot already."""
        self._graph = graph
        nodes = sum(1 for _ in graph.walk())
        windows = sum("Conv" in node.op or "Pool" in node.op for node in graph.walk())
        # Large graphs repeat themselves, and equal kernels are compiled once.
        self._price = 60_000 + 1500 * min(nodes, 200) + 250 * nodes + 80_000 * min(windows, 12)
        self._due = max(_PRICE_SHARE * self._price, self._price - _MOST_ADVANCED)
        self._cutting_price = 20_000 + 60 * nodes
        self._is_blind = any(map(_brings_data, graph))
        self._is_prepaid = is_prepaid
        self._work = 0.0  # of one run, as last estimated
        self._mean_work = 0.0  # of all the estimates, since one batch may be a large one
        self._estimates = 0
        self._credit = 0.0
        self._counts: dict[Hashable, int] = {}
        self._latest: Hashable = None
        self._streak = self._runs_waited = self.runs = self.compiled_runs = 0

    def note_run(self, key: Hashable, args: Sequence[Any], compiled_runs: int) -> bool:
        """Counts a run in NumPy, and the compiled ones since the last. True says to compile."""
        if len(self._counts) >= _MOST_COUNTED:
            self._counts.clear()
        count = self._counts[key] = self._counts.get(key, 0) + 1
        self._streak = self._streak + 1 if key == self._latest and not compiled_runs else 1
        self._latest = key
        self.runs += 1 + compiled_runs
        self.compiled_runs += compiled_runs
        self._runs_waited += 1
        if self._is_estimate_due():
            self._work, self._estimates = estimate_work(self._graph, args), self._estimates + 1
            if self._streak < _LEAST_RUNS:
                self._work += _SHAPE_RULE * len(self._graph.nodes)
            self._mean_work += (self._work - self._mean_work) / self._estimates
        self._credit += self._mean_work * (_SPARE_SHARE + compiled_runs * _SAVED_SHARE)
        if count < _LEAST_RUNS:
            return False
        is_usual = 2 * count > self.runs
        if self._is_prepaid and is_usual:
            return True
        least = self._due / self._work if self._work else math.inf
        # A streak is taken to last, as long as earlier compilations have paid for themselves.
        is_promising = self._streak >= least and self._credit >= 0
        return is_promising or (count >= least and (is_usual or self._credit > self._price))

    def _is_estimate_due(self) -> bool:
        """An estimate costs about as much as a small run, so they grow rarer."""
        if self._streak == _LEAST_RUNS:
            return self._estimates < _FREE_ESTIMATES + self.runs // 400
        is_changing = self._streak < _LEAST_RUNS and self.runs >= _LEAST_RUNS
        return is_changing and self.runs >= 2**self._estimates

    @property
    def may_cut(self) -> bool:
        """Whether to cut a graph into regions though it is not hot itself.

        One that receives its inputs does not show how much work they are; its regions will.
        """
        spare = _SPARE_SHARE * self.runs * self._mean_work + self._is_blind * _SMALL_CHANGE
        return self.runs >= _RUNS_BEFORE_CUTTING and spare >= self._cutting_price

    @property
    def is_repeat(self) -> bool:
        """Whether the latest run had the shapes of the one before."""
        return self._streak > 1

    @property
    def is_varied(self) -> bool:
        """Whether several shapes together have cost as much as would make one hot."""
        waited = self._runs_waited * self._work
        return len(self._counts) >= _LEAST_RUNS and waited >= self._due

    @property
    def is_restless(self) -> bool:
        """Whether the shapes keep changing, and have done so for long enough to look into."""
        spare = 2 * _SPARE_SHARE * self.runs * self._mean_work
        is_served = 2 * self.compiled_runs > self.runs
        return len(self._counts) >= _RESTLESS_KEYS and spare >= self._price and not is_served

    def note_compiled(self, key: Hashable) -> None:
        self._credit -= self._price
        self._counts.pop(key, None)
        self._streak, self._runs_waited, self._is_prepaid = 0, 0, False


class StretchHeat:
    """Of a loop, whose cost in Python lies in its rounds and not in their work."""

    def __init__(self) -> None:
        self._rounds: Counter[Hashable] = Counter()

    def rounds_to_go(self, key: Hashable) -> int:
        # Where shapes come and go, compiling for each must stay a small share of the time.
        patience = min(max(len(self._rounds), 1), _MOST_PATIENCE)
        return max(_ROUNDS_BEFORE_STRETCHES * patience - self._rounds[key], 0)

    def note_rounds(self, key: Hashable, count: int) -> None:
        if len(self._rounds) >= _MOST_COUNTED:
            self._rounds.clear()
        self._rounds[key] += count


def _brings_data(node: Node) -> bool:
    """Whether it takes tensors from another task, a queue, an iterator or Python."""
    is_source = node.schema.effect is Effect.BLOCKING or node.op.startswith(("PyFunc", "Iterator"))
    return is_source and bool(node.dtypes)

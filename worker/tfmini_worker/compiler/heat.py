"""Decides when compiling will pay, from counts and shapes alone, so that runs repeat.

Costs are rough microseconds. Compiling is bought once the same shapes have cost a fair part of its
price in NumPy. A graph whose shapes keep changing may spend only a small share of its time on it.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any

from tfmini_core.errors import OpError
from tfmini_core.ir import Graph, Node
from tfmini_core.schema import ShapeContext
from tfmini_core.shapes import Shape

_LEAST_RUNS = 3
_PRICE_SHARE = 0.25
_SPARE_SHARE = 0.05  # of all the time, which may go into compiling for shapes that come and go
_SAVED_SHARE = 0.4  # of a compiled run's cost in NumPy, which it surely saved
_MOST_COUNTED = 1024
_ASSUMED_ITERATIONS = 20


class Heat:
    def __init__(self, graph: Graph, is_prepaid: bool = False) -> None:
        """With `is_prepaid`, the graph was cut from one that is hot already."""
        self._graph = graph
        nodes = sum(1 for _ in graph.walk())
        # Large graphs repeat themselves, and equal kernels are compiled once.
        self._price = 60_000 + 1500 * min(nodes, 200) + 150 * nodes
        self._is_prepaid = is_prepaid
        self._work = 0.0  # of one run
        self._estimates = 0
        self._credit = 0.0
        self._counts: dict[Hashable, int] = {}
        self._latest: Hashable = None
        self._streak = self.runs = 0

    def note_run(self, key: Hashable, args: Sequence[Any], compiled_runs: int) -> bool:
        """Counts a run in NumPy, and the compiled ones since the last. True says to compile."""
        if len(self._counts) >= _MOST_COUNTED:
            self._counts.clear()
        count = self._counts[key] = self._counts.get(key, 0) + 1
        self._streak = self._streak + 1 if key == self._latest and not compiled_runs else 1
        self._latest = key
        self.runs += 1 + compiled_runs
        is_due = self._streak == _LEAST_RUNS and self._estimates < 2 + self.runs // 100
        if is_due or (self.runs >= _LEAST_RUNS and not self._estimates):
            self._work, self._estimates = estimate_work(self._graph, args), self._estimates + 1
        self._credit += self._work * (_SPARE_SHARE + compiled_runs * _SAVED_SHARE)
        if count < _LEAST_RUNS:
            return False
        is_usual = 2 * count > self.runs
        if self._is_prepaid and is_usual:
            return True
        least = _PRICE_SHARE * self._price / self._work if self._work else math.inf
        return self._streak >= least or (
            count >= least and (is_usual or self._credit > self._price)
        )

    def forget_counts(self) -> None:
        """For when the keys have changed their meaning."""
        self._counts.clear()
        self._streak = 0

    def note_compiled(self, key: Hashable) -> None:
        self._credit -= self._price
        self._counts.pop(key, None)
        self._streak, self._is_prepaid = 0, False


def estimate_work(graph: Graph, args: Sequence[Any]) -> float:
    """What one run costs in NumPy. A tensor whose shape depends on values counts as small."""
    shapes: dict[str, list[Shape]] = {}
    work = 0.0
    for node in graph:
        if node.op == "_Arg":
            shapes[node.name] = [getattr(args[node.attrs["index"]], "shape", None)]
            continue
        inputs = [shapes[ref.node][ref.port] for ref in node.inputs]
        shapes[node.name] = outputs = _infer(graph, node, inputs)
        for body in node.bodies.values():
            work += _ASSUMED_ITERATIONS * 4 * sum(1 for _ in body.walk())
        if inputs and node.op != "_Read":
            work += 4 + _elements_touched(node, inputs, outputs) / 1000
    return work


def _infer(graph: Graph, node: Node, inputs: list[Shape]) -> list[Shape]:
    def value(index: int) -> Any:
        source = graph.nodes[node.inputs[index].node]
        return source.attrs["value"] if source.op == "Const" else None

    try:
        return node.schema.infer_shapes(ShapeContext(inputs, node.attrs, value))
    except (ValueError, IndexError, OpError):  # the run itself will say what is wrong
        return [None] * len(node.dtypes)


def _elements_touched(node: Node, inputs: list[Shape], outputs: list[Shape]) -> float:
    def size(shape: Shape) -> int:
        return math.prod(extent or 1 for extent in shape or ())

    if node.op.startswith(("Scatter", "SparseApply")):  # which touch a few rows of a variable
        pairs = zip(inputs, node.schema.input_dtypes(node.attrs))
        return 20 * sum(size(shape) for shape, dtype in pairs if not dtype.is_ref)
    if "Gather" in node.op:
        return 4 * size(outputs[0])
    if node.op == "Conv2D":
        return size(outputs[0]) * (2 + size(inputs[1] and inputs[1][:-1]) / 10)
    return sum(map(size, inputs)) + sum(map(size, outputs))

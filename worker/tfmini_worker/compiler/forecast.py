"""Says what a worker would compile of a graph once it is hot, and runs nothing.

It splits the graph at its breaks as `tiering` does. A region is traced only if its arguments are
known as well as a real run would know them. Any other is judged by its ops, types and attributes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tfmini_core import shapes
from tfmini_core.dtypes import Array
from tfmini_core.graph.ir import Graph, Node, Ref
from tfmini_core.shapes import Shape
from tfmini_worker.compiler.boundary.handles import as_body
from tfmini_worker.compiler.boundary.signatures import InputSignature
from tfmini_worker.compiler.pipeline import GraphBreaks, trace_graph
from tfmini_worker.compiler.regions import MAX_DEPTH, find_breaks, split
from tfmini_worker.compiler.tracing.scopes import InvalidInputs
from tfmini_worker.profiling import reasons
from tfmini_worker.registry import bind_kernel
from tfmini_worker.state.environment import Environment


class Forecast:
    def __init__(
        self,
        part: Graph,
        env: Environment,
        known_shapes: Mapping[Ref, Shape],
        known_values: Mapping[Ref, Array],
    ) -> None:
        """`env` must be a scratch environment, as its variables get shapes and no values."""
        self.regions: list[tuple[Graph, bool]] = []  # each with whether it was traced
        self._reasons: dict[str, str] = {}
        self._env, self._shapes, self._values = env, known_shapes, known_values
        if env.jit is False:
            self._leave(part, reasons.SWITCHED_OFF)
            return
        for node in part.walk():
            shape = known_shapes.get(Ref(node.name))
            if node.op == "VariableV2" and shapes.is_known(shape):
                bind_kernel(node, env)[0]().shape = shape
        self._visit(part, self._example_args(part))

    @property
    def uncompiled(self) -> dict[str, str]:
        """The reason for each node, by its name."""
        return {name: reasons.as_sentence(why) for name, why in self._reasons.items()}

    def _visit(self, graph: Graph, args: Sequence[Array | None], depth: int = 0) -> None:
        breaks, is_traced = find_breaks(graph), False
        if breaks is None and all(x is not None for x in args):
            try:
                outcome = trace_graph(graph, self._env, InputSignature.of(args))
                breaks, is_traced = outcome if isinstance(outcome, GraphBreaks) else None, True
            except InvalidInputs:  # running the step will report these
                pass
            except Exception:  # a worker would fall back to NumPy too
                self._leave(graph, reasons.FAULT)
                return
        if breaks is None:
            self.regions.append((graph, is_traced))
        elif depth < MAX_DEPTH:
            self._cut(graph, args, breaks, depth)
        else:
            self._leave(graph, reasons.CUT_TOO_OFTEN)
            self._reasons.update(breaks)

    def _cut(
        self, graph: Graph, args: Sequence[Array | None], breaks: Mapping[str, str], depth: int
    ) -> None:
        regions: dict[str, Graph] = {}

        def note(region: Graph) -> Callable[..., Any]:
            regions[region.name] = region
            return list  # stands for a runner, which nothing will call

        def example(ref: Ref) -> Array | None:
            inner = regions.get(ref.node)
            node = inner.nodes[inner.results[ref.port].node] if inner else cut.nodes[ref.node]
            if node.op == "_Arg":
                return args[int(node.attrs["index"])]
            return self._example(node, inner.results[ref.port].port if inner else ref.port)

        cut, left = split(graph, note, breaks, bool(self._env.jit))
        self._reasons.update(left)
        for node in cut:
            if node.name in regions:
                self._visit(regions[node.name], list(map(example, node.inputs)), depth + 1)
            for body in node.bodies.values():
                self._visit(as_body(body), self._example_args(body))

    def _leave(self, graph: Graph, reason: str) -> None:
        self._reasons.update((node.name, reason) for node in graph.walk())

    def _example_args(self, graph: Graph) -> list[Array | None]:
        return [self._example(node, 0) for node in graph.args]

    def _example(self, node: Node, port: int) -> Array | None:
        """An array with the signature that this output will have, if that is known."""
        if node.op == "Const":
            return np.asarray(node.attrs["value"])
        ref, dtype = Ref(node.name, port), node.dtypes[port]
        if node.op == "_Recv" and not node.attrs["tensor_name"].startswith("^"):
            ref = Ref.parse(node.attrs["tensor_name"])
        if ref in self._values:
            return self._values[ref]
        if not (dtype.is_numpy_compatible and shapes.is_known(shape := self._shapes.get(ref))):
            return None
        hollow = np.broadcast_to(np.zeros((), dtype.numpy), shape)
        needs_values = InputSignature.of([hollow]).values[0] is not None
        return None if needs_values else hollow

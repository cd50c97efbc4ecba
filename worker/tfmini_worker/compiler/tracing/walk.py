"""Walks a graph: folds what is known, and lowers the rest.

A node that cannot be lowered is a graph break, and does not end the walk. All the breaks are
collected, so that the graph is split around them once.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.errors import OpError
from tfmini_core.graph.ir import Graph, Node, Ref
from tfmini_core.schema import ShapeContext, grouped
from tfmini_core.shapes import Shape, is_known
from tfmini_worker.compiler.ir.program import Cell, Condition, IrTensor
from tfmini_worker.compiler.ir.sizes import Size, Sizes
from tfmini_worker.compiler.tracing.lowering import all_lowerings, why_not_lowered
from tfmini_worker.compiler.tracing.scopes import InvalidInputs, Unsupported
from tfmini_worker.compiler.tracing.size_tensors import MAX_FOLDED
from tfmini_worker.compiler.tracing.trace import Tracer
from tfmini_worker.executor.sizes import checked_bytes
from tfmini_worker.registry import bind_kernel
from tfmini_worker.state.environment import DEAD


class Edge(NamedTuple):
    """What flows out of a node: an IrTensor, a Cell, or whatever else its lowering made."""

    value: Any
    when: Condition = ()  # the value is dead unless this holds


_DEAD = Edge(DEAD)


def inline(t: Tracer, graph: Graph, args: Sequence[Any]) -> list[IrTensor]:
    """The results of a loop's body or predicate, all of which must become part of the trace."""
    walk, loop = GraphWalk(t, graph, args), t.node
    results = walk.run()
    t.node = loop
    for name, reason in walk.breaks.items():
        raise Unsupported(f"it holds {graph.nodes[name].label}, and {reason}")
    if not all(isinstance(value, IrTensor) and not when for value, when in results):
        raise Unsupported("it carries something other than a tensor of numbers")
    return [value for value, _ in results]


class GraphWalk:
    def __init__(self, t: Tracer, graph: Graph, args: Sequence[Any]) -> None:
        self._t, self._graph, self._args = t, graph, args
        self.breaks: dict[str, str] = {}  # the nodes that are left to NumPy, and why
        self._outputs: dict[str, Sequence[Edge]] = {}
        self._conditions: dict[str, Condition | None] = {}  # of each node; None if it is dead
        self._predicates: dict[IrTensor, int] = {}  # each after those that it depends on

    def run(self) -> list[Edge]:
        """The graph's results, or nothing if there is a graph break."""
        for node in self._graph:
            if node.op == "_Arg":
                value = self._args[node.attrs["index"]]
                self._record(node, [Edge(value)], None if value is DEAD else ())
            elif not self.breaks or all(name in self._conditions for name in node.predecessors):
                self._visit(node)
        return [] if self.breaks else [self._edge(ref) for ref in self._graph.results]

    def _edge(self, ref: Ref) -> Edge:
        return _DEAD if self._conditions[ref.node] is None else self._outputs[ref.node][ref.port]

    def _record(self, node: Node, outputs: Sequence[Edge], when: Condition | None) -> None:
        self._outputs[node.name], self._conditions[node.name] = outputs, when

    def _visit(self, node: Node) -> None:
        t, edges = self._t, [self._edge(ref) for ref in node.inputs]
        t.node, shapes = node.name, list[Shape]([None])
        when: Condition | None = ()
        try:
            if node.op == "Merge":
                self._merge(node, edges)
            elif (when := self._condition(node, edges)) is None:
                self._record(node, (), None)
                return
            else:
                inputs = [value for value, _ in edges]
                _check_types(t, node, inputs)
                shapes = _infer_shapes(t, node, inputs)
                with t.under(when):
                    self._record(node, self._lower(node, inputs, shapes, when), when)
            t.covered[node.name] = None
        except (Unsupported, InvalidInputs) as reason:
            # In a branch or a loop, bad inputs may belong to a node that never runs.
            if isinstance(reason, InvalidInputs) and not (when or t.here.depth):
                raise
            self.breaks[node.name] = str(reason)
            known = list(filter(is_known, shapes))
            if node.schema.pure and node.op != "Switch" and len(known) == len(shapes):
                self._stand_in_for(node, known, when or ())

    def _stand_in_for(self, node: Node, shapes: Sequence[Sizes], when: Condition) -> None:
        """Makes up outputs for a graph break, so that the walk can find the breaks behind it."""
        pairs = zip(node.dtypes, shapes)
        self._record(node, [Edge(IrTensor(each.numpy, s), when) for each, s in pairs], when)

    def _condition(self, node: Node, edges: Sequence[Edge]) -> Condition | None:
        """The condition under which the node runs, or None if it never does."""
        if node.op == "ControlTrigger":
            return ()
        parts = [None if value is DEAD else when for value, when in edges]
        parts += [self._conditions[name] for name in node.controls]
        if None in parts:
            return None
        outcomes = {each for part in parts for each in part or ()}
        if len(dict(outcomes)) < len(outcomes):
            return None
        return tuple(sorted(outcomes, key=lambda outcome: self._predicates[outcome[0]]))

    def _lower(
        self, node: Node, inputs: Sequence[Any], shapes: Sequence[Shape], when: Condition
    ) -> list[Edge]:
        if node.op == "Switch":
            return [
                self._switched(inputs[0], inputs[1], outcome, when) for outcome in (False, True)
            ]
        outputs = _fold(self._t, node, inputs, shapes) or _apply_lowering(self._t, node, inputs)
        return [Edge(value, when) for value in outputs]

    def _switched(self, data: Any, predicate: IrTensor, outcome: bool, when: Condition) -> Edge:
        known = dict(when).get(predicate) if predicate.known is None else bool(predicate.known)
        if known is not None:
            return Edge(data, when) if known == outcome else _DEAD
        if predicate not in self._predicates:
            self._t.request_value(predicate)
            self._predicates[predicate] = len(self._predicates)
        return Edge(data, (*when, (predicate, outcome)))

    def _merge(self, node: Node, edges: Sequence[Edge]) -> None:
        t, live = self._t, {i: edge for i, edge in enumerate(edges) if edge.value is not DEAD}
        indices = [t.constant(index, np.int32) for index in live]
        match [*live.values()]:
            case []:
                self._record(node, (), None)
            case [only]:
                self._record(node, [only, Edge(indices[0], only.when)], only.when)
            case [first, second] if fork := _differing_outcome(first.when, second.when):
                predicate, outcome = fork
                when = tuple(each for each in first.when if each != fork)
                values = [first.value, second.value]
                if first.value is not second.value and not all(
                    isinstance(x, IrTensor) for x in values
                ):
                    raise Unsupported("it chooses between things that are not tensors of numbers")
                with t.under(when):
                    pairs = (pair if outcome else pair[::-1] for pair in (values, indices))
                    self._record(node, [Edge(t.choose(predicate, *x), when) for x in pairs], when)
            case _:
                raise Unsupported("its inputs are not the two branches of one cond")


def _differing_outcome(a: Condition, b: Condition) -> tuple[IrTensor, bool] | None:
    """The one predicate in which `a` and `b` differ, with its value in `a`, if there is one."""
    only = set(a) - set(b)
    is_fork = len(only) == 1 and set(b) - set(a) == {(x, not holds) for x, holds in only}
    return only.pop() if is_fork else None


def _check_types(t: Tracer, node: Node, inputs: Sequence[Any]) -> None:
    """Generated code trusts the types, so a graph that lies about them is not compiled."""
    if reason := why_not_lowered(node):
        raise Unsupported(reason)
    wanted = node.schema.input_dtypes(node.attrs)
    if len(wanted) != len(inputs):
        raise Unsupported("it has the wrong number of inputs")
    for value, dtype in zip(inputs, wanted):
        if isinstance(value, IrTensor | Cell):
            fits = value.dtype == dtype.numpy and isinstance(value, Cell) == dtype.is_ref
        else:
            fits = dtype.base_dtype not in t.types
        if not fits:
            raise Unsupported("an input is not of the type that the node declares")


def _infer_shapes(t: Tracer, node: Node, inputs: Sequence[Any]) -> list[Shape]:
    """To the shape rule, a symbolic size is an unknown one."""

    def value_of(index: int) -> Array | None:
        x = inputs[index]
        if isinstance(x, IrTensor) and (elements := t.elements.get(x)) is not None:
            return np.array(_partly_known(elements.flat), object).reshape(elements.shape)
        return getattr(x, "known", None)

    shapes = [_partly_known(x.shape) if isinstance(x, IrTensor | Cell) else None for x in inputs]
    try:
        inferred = node.schema.infer_shapes(ShapeContext(shapes, node.attrs, value_of))
        checked_bytes(node, inferred)  # even a tensor that is never stored takes time
    except (ValueError, IndexError, OpError) as error:
        raise InvalidInputs(error) from error
    return inferred


def _partly_known(sizes: Iterable[Size]) -> tuple[int | None, ...]:
    return tuple(size if isinstance(size, int) else None for size in sizes)


def _fold(t: Tracer, node: Node, inputs: Sequence[Any], shapes: Sequence[Shape]) -> list[IrTensor]:
    """The outputs of a small node whose inputs are all known, or else nothing."""
    if not (node.schema.pure and inputs):
        return []
    if not all(isinstance(x, IrTensor) and x.known is not None for x in inputs):
        return []
    every_shape = [*shapes, *(x.shape for x in inputs)]
    if any(is_known(shape) and math.prod(shape) > MAX_FOLDED for shape in every_shape):
        return []
    return evaluate(t, node, [x.known for x in inputs])


def evaluate(t: Tracer, node: Node, inputs: Sequence[Any]) -> list[IrTensor]:
    """Runs a node's NumPy kernel now, and makes constants of its outputs."""
    kernel, _ = bind_kernel(node, t.env)
    try:
        with np.errstate(all="ignore"):
            made = kernel(*grouped(node.schema.inputs, node.attrs, inputs))
    except (ValueError, IndexError, OverflowError, MemoryError, OpError) as error:
        raise InvalidInputs(error) from error
    is_single = len(node.dtypes) == 1 and not node.schema.outputs[0].is_list
    return [t.constant(value) for value in ([made] if is_single else made)]


def _apply_lowering(t: Tracer, node: Node, inputs: Sequence[Any]) -> Sequence[Any]:
    found = all_lowerings()[node.op]
    if (
        node.schema.pure
        and not (found.any_types or found.keeps_halves)
        and any(map(_is_half, inputs))
    ):
        # As the kernels do, it computes in float32, and rounds only its results.
        wide = _apply_lowering(
            t, node, [t.cast(x, np.float32) if _is_half(x) else x for x in inputs]
        )
        return [t.cast(x, dtype.numpy) for x, dtype in zip(wide, node.dtypes)]
    arguments = grouped(node.schema.inputs, node.attrs, inputs)
    for index in found.static:
        given = arguments[index]
        arguments[index] = (
            list(map(t.static_value, given)) if isinstance(given, list) else t.static_value(given)
        )
    offered = {**node.attrs, "node": node}
    wanted = {name: offered[name] for name in keywords_of(found.function) if name in offered}
    try:
        made = found.function(t, *arguments, **wanted)
    except (ValueError, IndexError) as error:  # from a helper that it shares with the kernels
        raise InvalidInputs(error) from error
    if made is None:
        return ()
    return made if isinstance(made, list | tuple) else [made]


def _is_half(x: Any) -> bool:
    return isinstance(x, IrTensor) and x.dtype == np.float16


def keywords_of(function: Callable[..., Any]) -> tuple[str, ...]:
    code = function.__code__
    return code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]

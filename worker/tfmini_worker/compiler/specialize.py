"""Walks a graph for given input shapes: folds what is then known, and lowers the rest to steps.

A node that cannot be lowered does not end the walk. All such obstacles are collected, so that the
graph is cut around them once.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfmini_core.errors import OpError
from tfmini_core.ir import Graph, Node, Ref
from tfmini_core.schema import ShapeContext, grouped
from tfmini_core.shapes import Shape
from tfmini_worker.compiler.lowering import NATIVE_TYPES, Lowering, all_lowerings, can_lower
from tfmini_worker.compiler.signatures import MOST_KEYED
from tfmini_worker.compiler.tensors import Tensor
from tfmini_worker.compiler.trace import Refusal, Slot, Trace, Unknown
from tfmini_worker.environment import DEAD
from tfmini_worker.executor.sizes import checked_bytes
from tfmini_worker.registry import bind_kernel

_MOST_FOLDED = 2048  # elements; beyond this a loop is quicker than a constant is to read
# Ops that only carry a needed value. Code is specialised on what they were given instead.
_CARRIERS = {"Identity", "StopGradient", "PlaceholderWithDefault", "LogicalNot", "Pack", "Unpack"}
_CARRIERS |= {"ConcatV2", "Reshape", "StridedSlice", "Slice", "Squeeze", "ExpandDims"}


class Doomed(Exception):
    """The reference kernels will raise an error for these inputs."""


@dataclass
class Obstacles:
    refused: dict[str, str] = field(default_factory=dict)  # nodes left to NumPy, and why
    cuts: set[str] = field(default_factory=set)  # nodes whose readers need their values known
    keyed: set[int] = field(default_factory=set)  # arguments whose values must be known
    askers: set[str] = field(default_factory=set)  # nodes that want those, to work out a shape

    def __bool__(self) -> bool:
        return bool(self.refused or self.cuts or self.keyed)


class Obstructed(Refusal):
    def __init__(self, obstacles: Obstacles) -> None:
        super().__init__(f"its body cannot be compiled as a whole: {obstacles}")
        self.obstacles = obstacles


def inline(t: Trace, body: Graph, args: Sequence[Any]) -> list[Any]:
    """The results of a loop's body or predicate, all of which must become part of the trace."""
    walk = Walk(t, body, args)
    results = walk.run(is_all_or_nothing=True)
    if walk.obstacles or any(each is DEAD for each in results):
        raise Obstructed(walk.obstacles)
    return results


def inline_tensors(t: Trace, body: Graph, args: Sequence[Any]) -> list[Tensor]:
    results = inline(t, body, args)
    if not all(isinstance(x, Tensor) for x in results):
        raise Refusal("a result is not a number")
    return results


class Walk:
    """One pass over a graph. A value is a Tensor, a Slot, DEAD, or what a lowering made."""

    def __init__(self, t: Trace, graph: Graph, args: Sequence[Any]) -> None:
        self._t, self._graph, self._args = t, graph, args
        self.values: dict[str, Sequence[Any]] = {}
        self.obstacles = Obstacles()
        self.first_steps: list[int] = []  # where each node's steps begin in the trace
        self._dead: set[str] = set()
        self._lost: set[str] = set()  # nothing is known of these nodes' outputs

    def run(self, is_all_or_nothing: bool = False) -> list[Any]:
        """The graph's results, unless there are obstacles."""
        for node in self._graph:
            self.first_steps.append(len(self._t.steps))
            if self._lost and not self._lost.isdisjoint(node.predecessors):
                self._lost.add(node.name)
            elif node.op == "_Arg":
                self._record(node, [self._args[node.attrs["index"]]])
            else:
                self._visit(node)
            if is_all_or_nothing and self.obstacles:
                break
        return [] if self.obstacles else [self._value(ref) for ref in self._graph.results]

    def _value(self, ref: Ref) -> Any:
        return DEAD if ref.node in self._dead else self.values[ref.node][ref.port]

    def _record(self, node: Node, outputs: Sequence[Any]) -> None:
        self.values[node.name] = outputs
        if outputs and all(each is DEAD for each in outputs):
            self._dead.add(node.name)

    def _visit(self, node: Node) -> None:
        inputs = [self._value(ref) for ref in node.inputs]
        if self._is_dead(node, inputs):
            self._dead.add(node.name)
            return
        self._t.node = node.name
        shapes: list[Shape] = [None]
        try:
            _check_types(self._t, node, inputs)
            shapes = _infer_shapes(node, inputs)
            outputs = _fold(self._t, node, inputs, shapes) or _lower(self._t, node, inputs, shapes)
        except Unknown as unknown:
            self._ask_for(node, inputs, unknown.tensor)
            self._lost.add(node.name)
        except Refusal as refusal:
            self.obstacles.refused[node.name] = str(refusal)
            self._stand_in_for(node, shapes)
        else:
            self._record(node, outputs)
            self._t.covered[node.name] = None

    def _is_dead(self, node: Node, inputs: Sequence[Any]) -> bool:
        if node.op == "Merge":
            return all(each is DEAD for each in inputs)
        is_dead = any(each is DEAD for each in inputs) or not self._dead.isdisjoint(node.controls)
        return is_dead and node.op != "ControlTrigger"

    def _stand_in_for(self, node: Node, shapes: Sequence[Shape]) -> None:
        """Lets the walk go on past a refused node, to find the obstacles behind it."""
        sizes = [_sizes(shape) for shape in shapes]
        if node.schema.pure and None not in sizes and node.op not in ("Switch", "Merge"):
            try:
                pairs = zip(sizes, node.dtypes)
                self._record(node, [self._t.empty(s or (), dtype.numpy) for s, dtype in pairs])
                return
            except Refusal:
                pass
        self._lost.add(node.name)

    def _ask_for(self, node: Node, inputs: Sequence[Any], wanted: Tensor) -> None:
        pending = [ref for ref, value in zip(node.inputs, inputs) if value is wanted]
        if not pending or not _is_small(wanted):
            self.obstacles.refused[node.name] = (
                "it needs a value that is too large to specialise on"
            )
            return
        seen: set[Ref] = set()
        while pending:
            ref = pending.pop()
            source = self._graph.nodes[ref.node]
            if ref in seen or self._value(ref).known is not None:
                continue
            seen.add(ref)
            if source.op == "_Arg":
                self.obstacles.keyed.add(source.attrs["index"])
                if node.op != "Switch":
                    self.obstacles.askers.add(node.name)
            elif source.op in _CARRIERS and all(_is_small(self._value(r)) for r in source.inputs):
                pending += source.inputs
            else:
                self.obstacles.cuts.add(source.name)


def _is_small(value: Any) -> bool:
    return isinstance(value, Tensor) and value.size <= MOST_KEYED and not value.rows


def _sizes(shape: Shape) -> tuple[int, ...] | None:
    if shape is None or None in shape:
        return None
    return tuple(size for size in shape if size is not None)


def _check_types(t: Trace, node: Node, inputs: Sequence[Any]) -> None:
    """Generated code trusts the types, so a graph that lies about them is not compiled."""
    key = ("types", id(node))  # a node of a loop comes by once a round
    if key not in t.memo:
        if not can_lower(node):
            raise Refusal("the compiler has no lowering for it")
        t.memo[key] = node.schema.input_dtypes(node.attrs)
    wanted = t.memo[key]
    if len(wanted) != len(inputs):
        raise Refusal("it has the wrong number of inputs")
    for value, dtype in zip(inputs, wanted):
        tensor = value.storage if isinstance(value, Slot) else value
        if isinstance(tensor, Tensor):
            fits = tensor.dtype == dtype.numpy and isinstance(value, Slot) == dtype.is_ref
        else:
            fits = value is DEAD or dtype.base_dtype not in NATIVE_TYPES
        if not fits:
            raise Refusal("an input is not of the type that the node declares")


def _infer_shapes(node: Node, inputs: Sequence[Any]) -> list[Shape]:
    tensors = [each.storage if isinstance(each, Slot) else each for each in inputs]
    shapes: list[Shape] = [
        ((None, *x.shape[1:]) if x.rows else x.shape) if isinstance(x, Tensor) else None
        for x in tensors
    ]
    if node.op == "Merge":
        return [None, ()]
    context = ShapeContext(shapes, node.attrs, lambda index: getattr(tensors[index], "known", None))
    try:
        inferred = node.schema.infer_shapes(context)
        checked_bytes(node, inferred)  # even a tensor that is never stored takes time
    except (ValueError, IndexError, OpError) as error:
        raise Doomed from error
    return inferred


def _fold(t: Trace, node: Node, inputs: Sequence[Any], shapes: Sequence[Shape]) -> list[Tensor]:
    """The outputs of a small node whose inputs are all known, or else nothing."""
    if not (node.schema.pure and inputs) or node.op in ("Switch", "Merge"):
        return []
    for x in inputs:
        if not isinstance(x, Tensor) or x.buffer.value is None or x.size > _MOST_FOLDED:
            return []
    if any(math.prod(_sizes(shape) or ()) > _MOST_FOLDED for shape in shapes):
        return []
    return evaluate(t, node, [x.known for x in inputs])


def evaluate(t: Trace, node: Node, inputs: Sequence[Any]) -> list[Tensor]:
    """Runs a node's NumPy kernel now, and makes constants of its outputs."""
    kernel, _ = bind_kernel(node, t.env)
    try:
        with np.errstate(all="ignore"):
            made = kernel(*grouped(node.schema.inputs, node.attrs, inputs))
    except (ValueError, IndexError, OverflowError, MemoryError, OpError) as error:
        raise Doomed from error
    is_single = len(node.dtypes) == 1 and not node.schema.outputs[0].is_list
    return [t.constant(value) for value in ([made] if is_single else made)]


def _lower(t: Trace, node: Node, inputs: Sequence[Any], shapes: Sequence[Shape]) -> Sequence[Any]:
    found: Lowering = all_lowerings()[node.op]
    if not found.any_rows and any(isinstance(x, Tensor) and x.rows for x in inputs):
        raise Refusal("an input's number of rows is known only at run time")
    arguments = grouped(node.schema.inputs, node.attrs, inputs)
    for index in found.static:
        given = arguments[index]
        arguments[index] = list(map(t.need, given)) if isinstance(given, list) else t.need(given)
    offered = {**node.attrs, "node": node, "outs": shapes, "out": shapes[0] if shapes else None}
    wanted = {name: offered[name] for name in _keywords(found.function) if name in offered}
    try:
        made = found.function(t, *arguments, **wanted)
    except (ValueError, IndexError) as error:  # from a view that does not fit its tensor
        raise Refusal(str(error)) from error
    if made is None:
        return ()
    return made if isinstance(made, list | tuple) and not isinstance(made, Tensor) else [made]


def _keywords(function: Callable[..., Any]) -> tuple[str, ...]:
    code = function.__code__
    return code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]

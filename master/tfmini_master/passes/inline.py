"""Inlines TensorFlow's function calls, and writes its If and While with Switch and Merge.

After this, a graph has only one way to say a branch and one to say a loop.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tfmini_core import dtypes
from tfmini_core.dtypes import DType
from tfmini_core.errors import InvalidArgumentError
from tfmini_core.graph.ir import Graph, Node, Ref, unique
from tfmini_master.passes.builders import COLOCATION, make
from tfmini_master.passes.prune import keep_needed

_BRANCHES = frozenset({"If", "StatelessIf"})
_LOOPS = frozenset({"While", "StatelessWhile"})
_CALLS = _BRANCHES | _LOOPS | {"PartitionedCall", "StatefulPartitionedCall"}


def inline_functions(graph: Graph) -> Graph:
    if not any(node.schema.has_bodies for node in graph):
        return graph
    inliner = _Inliner()
    for node in graph:
        inliner.add(node)
    nodes = {node.name: inliner.rewired(node) for node in inliner.nodes}
    return keep_needed(
        graph.with_nodes(nodes.values(), results=tuple(map(inliner.source, graph.results)))
    )


class _Inliner:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._moved: dict[Ref, Ref] = {}  # the outputs of inlined calls

    def source(self, ref: Ref) -> Ref:
        while ref in self._moved:
            ref = self._moved[ref]
        return ref

    def rewired(self, node: Node) -> Node:
        return node._replace(inputs=tuple(map(self.source, node.inputs)))

    def add(self, node: Node) -> None:
        if node.op not in _CALLS:
            bodies = {name: inline_functions(body) for name, body in node.bodies.items()}
            self.nodes.append(node.with_attrs(**bodies) if bodies else node)
            return
        expand = (
            self._branch
            if node.op in _BRANCHES
            else self._loop
            if node.op in _LOOPS
            else self._call
        )
        outputs, done = expand(node)
        self._moved |= {Ref(node.name, port): ref for port, ref in enumerate(outputs)}
        self.nodes.append(make(node.name, "NoOp", (), node)._replace(controls=done))

    def _new(
        self,
        call: Node,
        name: str,
        op: str,
        *inputs: Ref,
        controls: Sequence[str] = (),
        **attrs: Any,
    ) -> Ref:
        node = make(f"{call.name}/_{name}", op, inputs, call, **attrs)
        self.nodes.append(node._replace(controls=tuple(controls)))
        return Ref(node.name)

    def _body(
        self,
        call: Node,
        attr: str,
        args: Sequence[Ref],
        gate: str,
        types: Sequence[DType],
        gives: Sequence[DType],
    ) -> tuple[list[Ref], tuple[str, ...]]:
        """Copies a function in, to run after `gate`. Returns its results and its side effects."""
        function: Graph = call.attrs[attr]
        takes = [arg.attrs["T"] for arg in function.args]
        if takes != list(types) or list(map(function.dtype, function.results)) != list(gives):
            raise InvalidArgumentError.at(call, f"the types of its function '{attr}' do not fit it")
        prefix = f"{call.name}/{attr}/"
        bound = {arg.name: ref for arg, ref in zip(function.args, args)}

        def tensor(ref: Ref) -> Ref:
            return bound.get(ref.node) or Ref(prefix + ref.node, ref.port)

        def control(name: str) -> str:
            return gate if name in bound else prefix + name

        for node in function:
            if node.op != "_Arg":
                # A node that uses only what was captured must not run when the rest does not.
                is_root = all(ref.node in bound for ref in node.inputs)
                self.add(
                    node._replace(
                        name=prefix + node.name,
                        inputs=tuple(map(tensor, node.inputs)),
                        controls=unique([*map(control, node.controls), *[gate] * is_root]),
                        attrs={
                            key: value for key, value in node.attrs.items() if key != COLOCATION
                        },
                        device=node.device or call.device,
                        origin=node.origin or call.origin,
                    )
                )
        return list(map(tensor, function.results)), unique([gate, *map(control, function.targets)])

    def _call(self, call: Node) -> tuple[list[Ref], tuple[str, ...]]:
        gate = self._new(call, "begin", "NoOp", controls=call.controls).node
        gives = call.attrs["Tout"]
        results, effects = self._body(call, "f", call.inputs, gate, call.attrs["Tin"], gives)
        outputs = [
            self._new(call, f"output_{i}", "Identity", ref, controls=effects, T=dtype)
            for i, (ref, dtype) in enumerate(zip(results, gives))
        ]
        return outputs, effects

    def _branch(self, call: Node) -> tuple[list[Ref], tuple[str, ...]]:
        predicate, *inputs = call.inputs
        takes, gives = call.attrs["Tin"], call.attrs["Tout"]
        pivot = self._new(
            call, "switch", "Switch", predicate, predicate, controls=call.controls, T=dtypes.bool
        )
        switches = [
            self._new(
                call, f"switch_{i}", "Switch", ref, predicate, controls=call.controls, T=dtype
            )
            for i, (ref, dtype) in enumerate(zip(inputs, takes))
        ]
        types, sides = (*gives, dtypes.bool), []
        for port, attr in enumerate(("else_branch", "then_branch")):
            gate = self._new(call, attr, "Identity", Ref(pivot.node, port), T=dtypes.bool)
            args = [Ref(switch.node, port) for switch in switches]
            results, effects = self._body(call, attr, args, gate.node, takes, gives)
            sides.append(
                [
                    self._new(call, f"{attr}_{i}", "Identity", ref, controls=effects, T=dtype)
                    for i, (ref, dtype) in enumerate(zip([*results, gate], types))
                ]
            )
        *outputs, done = (
            self._new(call, f"merge_{i}", "Merge", *pair, T=dtype, N=2)
            for i, (dtype, *pair) in enumerate(zip(types, *sides))
        )
        return outputs, (done.node,)

    def _loop(self, call: Node) -> tuple[list[Ref], tuple[str, ...]]:
        types = call.attrs["T"]
        varying = [i for i in range(len(types)) if not _is_passed_through(call.attrs["body"], i)]
        if not varying:
            raise InvalidArgumentError.at(call, "this loop changes none of its variables")
        values = [
            self._new(
                call,
                f"enter_{i}",
                "Enter",
                ref,
                controls=call.controls,
                T=dtype,
                frame_name=call.name,
                is_constant=i not in varying,
            )
            for i, (ref, dtype) in enumerate(zip(call.inputs, types))
        ]
        for i in varying:
            following = Ref(f"{call.name}/_next_{i}")
            values[i] = self._new(
                call, f"merge_{i}", "Merge", values[i], following, T=types[i], N=2
            )
        first = varying[0]
        (test,), checks = self._body(call, "cond", values, values[first].node, types, [dtypes.bool])
        predicate = self._new(call, "predicate", "LoopCond", test, controls=checks)
        switches = {
            i: self._new(call, f"switch_{i}", "Switch", values[i], predicate, T=types[i])
            for i in varying
        }
        inside = [
            Ref(switches[i].node, 1) if i in switches else ref for i, ref in enumerate(values)
        ]
        gate = self._new(call, "iteration", "Identity", inside[first], T=types[first])
        results, effects = self._body(call, "body", inside, gate.node, types, types)
        outputs = list(call.inputs)
        for i in varying:
            self._new(call, f"next_{i}", "NextIteration", results[i], T=types[i])
            outputs[i] = self._new(
                call, f"exit_{i}", "Exit", switches[i], controls=effects, T=types[i]
            )
        done = outputs[first].node
        for i in sorted(set(range(len(types))).difference(varying)):
            outputs[i] = self._new(
                call, f"same_{i}", "Identity", outputs[i], controls=[done], T=types[i]
            )
        return outputs, (done,)


def _is_passed_through(body: Graph, index: int) -> bool:
    """Whether a loop's body gives back this variable as it got it, as it does what it captures."""
    if index >= min(len(body.results), len(body.args)):
        return False
    ref = body.results[index]
    while body.nodes[ref.node].op == "Identity":
        ref = body.nodes[ref.node].inputs[0]
    node = body.nodes[ref.node]
    if node.op in _LOOPS and _is_passed_through(node.attrs["body"], ref.port):
        return node.inputs[ref.port].node == body.args[index].name
    return node.name == body.args[index].name

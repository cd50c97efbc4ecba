"""Turns each of TensorFlow's loop frames into one `_While` node, which leaves a DAG.

A loop is known by its LoopCond. Its graphs are whatever its predicate and its variables' next
values need, followed back as far as the loop's Merge and Enter nodes, which become arguments. So a
variable or a constant that a loop uses directly is simply copied in.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from tfmini_core.errors import InvalidArgumentError, UnimplementedError
from tfmini_core.graph.ir import Graph, Node, Ref, argument, topological, unique
from tfmini_core.schema import Effect
from tfmini_core.system import limits
from tfmini_master.passes.builders import COLOCATION, identity, make
from tfmini_master.passes.prune import drop_unused

_FRAME_OPS = frozenset({"Enter", "Exit", "NextIteration", "LoopCond"})


def nest_loops(graph: Graph) -> Graph:
    graph = graph.with_bodies(nest_loops)
    if not any(node.op in _FRAME_OPS for node in graph):
        return drop_unused(graph)
    scope = _Scope(_Frames(graph.nodes), depth=0)
    roots = [
        *(node.name for node in graph.args),
        *(ref.node for ref in graph.results),
        *graph.targets,
    ]
    scope.collect(roots)
    return graph.with_nodes(topological(scope.nodes, roots))


class _Frames:
    """Recognises the parts of loops among a flat graph's nodes."""

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self.nodes = nodes
        self.exits: dict[str, list[Node]] = defaultdict(list)  # by LoopCond
        for node in nodes.values():
            if node.op == "Exit":
                self.exits[self.loop_of(node)].append(node)

    def source(self, node: Node, index: int = 0) -> Node:
        return self.nodes[node.inputs[index].node]

    def exit_path(self, exit: Node) -> list[Node]:
        """From an Exit back to its Switch. An optimizer's gating puts an Identity between them."""
        path = [exit, self.source(exit)]
        while path[-1].op == "Identity":
            path.append(self.source(path[-1]))
        return path

    def loop_of(self, exit: Node) -> str:
        switch = self.exit_path(exit)[-1]
        if not self.is_switch(switch):
            raise _malformed(exit, "its input is not a loop's Switch")
        return switch.inputs[1].node

    def is_switch(self, node: Node) -> bool:
        return (
            node.op == "Switch"
            and self.source(node, 1).op == "LoopCond"
            and self.is_merge(self.source(node))
        )

    def is_merge(self, node: Node) -> bool:
        ops = [self.nodes[ref.node].op for ref in node.inputs] if node.op == "Merge" else []
        return ops == ["Enter", "NextIteration"]

    def is_implied(self, control: str) -> bool:
        """Whether this control input is met in any iteration that runs, and so can be dropped."""
        node = self.nodes[control]
        if node.op == "Identity" and not node.controls and self.is_switch(self.source(node)):
            return True
        return node.op == "Enter" or self.is_merge(node) or self.is_switch(node)


class _Scope:
    """The nodes at one level of nesting. At the top level no frame is open."""

    def __init__(self, frames: _Frames, depth: int) -> None:
        self.frames = frames
        self.depth = depth
        self.nodes: dict[str, Node] = {}
        self._pending: list[str] = []

    def collect(self, roots: Iterable[str]) -> None:
        self._pending += roots
        while self._pending:
            name = self._pending.pop()
            if name not in self.nodes:
                node = self.frames.nodes[name]
                found = [node]
                if node.op == "Exit":
                    predicate = self.frames.nodes[self.frames.loop_of(node)]
                    found = _Loop(self.frames, self.depth + 1).build(predicate)
                for each in map(self.convert, found):
                    self.nodes[each.name] = each
                    self._pending += each.predecessors

    def convert(self, node: Node) -> Node:
        if node.op in _FRAME_OPS or self.frames.is_merge(node):
            raise InvalidArgumentError.at(
                node,
                "this step uses a tensor from inside a loop outside of it",
                "return the tensor from the loop's body, and use the loop's result",
            )
        return node


class _Loop(_Scope):
    def __init__(self, frames: _Frames, depth: int) -> None:
        super().__init__(frames, depth)
        self._merges: list[Node] = []
        self._captures: list[Node] = []
        self._conditions: list[str] = []  # outer nodes that must run before the loop does

    def build(self, predicate: Node) -> list[Node]:
        """The `_While` node, and an Identity in place of each Exit."""
        frames, exits = self.frames, self.frames.exits[predicate.name]
        limits.NESTING.check(self.depth, f"the loop of {predicate.label} is nested")
        paths = [frames.exit_path(exit) for exit in exits]
        returned = [frames.source(path[-1]).name for path in paths]
        side_effects = unique(name for path in paths for n in path[:-1] for name in n.controls)
        self.collect([predicate.name, *returned, *side_effects])

        initial = [frames.source(merge) for merge in self._merges]
        args = [*self._merges, *self._captures]
        for index, node in enumerate(args):
            self.nodes[node.name] = self.nodes[node.name].with_attrs(index=index)
        name = f"{predicate.name}/_loop"
        cond = self._graph(f"{name}/cond", args, (Ref(predicate.name),), ())
        following = tuple(merge.inputs[1] for merge in self._merges)
        body = self._graph(f"{name}/body", args, following, side_effects)
        _check_effects_are_not_shared(cond, body)
        loop = make(
            name,
            "_While",
            tuple(enter.inputs[0] for enter in (*initial, *self._captures)),
            predicate,
            T=[enter.attrs["T"] for enter in initial],
            Tcaptured=[enter.attrs["T"] for enter in self._captures],
            cond=cond,
            body=body,
        )
        ports = {merge.name: port for port, merge in enumerate(self._merges)}
        return [
            loop._replace(controls=unique(self._conditions)),
            *(
                identity(exit.name, Ref(name, ports[merge]), exit.attrs["T"], exit)
                for exit, merge in zip(exits, returned)
            ),
        ]

    def convert(self, node: Node) -> Node:
        frames = self.frames
        if frames.is_merge(node):
            self._merges.append(node)
            self._conditions += frames.source(node).controls
            self._pending.append(node.inputs[1].node)
            return _argument(node)
        if node.op == "Enter":
            return self._capture(node)
        if node.op == "_Arg":  # its index would be mistaken for that of a loop's argument
            raise _malformed(node, "it is fed, and a loop uses it without an Enter")
        if node.op in ("LoopCond", "NextIteration") or frames.is_switch(node):
            plain = identity(node.name, node.inputs[0], node.dtypes[0], node)
            node = plain._replace(controls=node.controls)
        for name in node.controls:
            if frames.nodes[name].op == "Enter":
                self._pending.append(name)  # so that the loop waits for the Enter's controls
        return node._replace(
            inputs=tuple(Ref(ref.node) if self._is_switch(ref) else ref for ref in node.inputs),
            controls=tuple(name for name in node.controls if not frames.is_implied(name)),
        )

    def _is_switch(self, ref: Ref) -> bool:
        return (
            ref.port == 1
            and ref.node in self.frames.nodes
            and self.frames.is_switch(self.frames.nodes[ref.node])
        )

    def _capture(self, enter: Node) -> Node:
        if not enter.attrs["is_constant"]:
            raise _malformed(enter, "a loop variable's Enter must feed only that variable's Merge")
        self._conditions += enter.controls
        source = self.frames.source(enter)
        if source.op == "Const":
            self._conditions += source.controls
            return source._replace(name=enter.name, controls=())
        self._captures.append(enter)
        return _argument(enter)

    def _graph(
        self, name: str, args: list[Node], results: tuple[Ref, ...], targets: tuple[str, ...]
    ) -> Graph:
        roots = [*(arg.name for arg in args), *(ref.node for ref in results), *targets]
        nodes = {node.name: node for node in topological(self.nodes, roots)}
        return Graph(nodes, results, targets, name)


def _argument(node: Node) -> Node:
    arg = argument(node.name, -1, node.attrs["T"], node.device, node.origin)
    return (
        arg.with_attrs(**{COLOCATION: node.attrs[COLOCATION]}) if COLOCATION in node.attrs else arg
    )


def _check_effects_are_not_shared(cond: Graph, body: Graph) -> None:
    """A node that both graphs need runs twice, which only a node without effects can bear."""
    for node in cond:
        repeatable = node.schema.effect in (Effect.PURE, Effect.HANDLE, Effect.READS)
        if node.name in body.nodes and node.op != "_Arg" and not repeatable:
            raise UnimplementedError.at(
                node,
                "a loop's body uses this stateful op of the loop's condition",
                "compute it in the body, and pass it round as a loop variable",
            )


def _malformed(node: Node, cause: str) -> InvalidArgumentError:
    return InvalidArgumentError.at(node, cause, "build the loop with tf.while_loop")

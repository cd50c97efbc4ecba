"""Moves nodes from their task's CPU to its GPUs. It never changes a node's task.

Going forwards, each node that does real work gets a device: that of its variable or resource, the
one that it or its group asked for, or else GPU:0 if it can run there. Going backwards, each light
node that has no device yet goes where it causes the fewest copies.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

from tfmini_core import dtypes
from tfmini_core.cluster.gpus import TaskGpus
from tfmini_core.graph.devices import cpu_beside, gpu_beside, is_gpu, task_of
from tfmini_core.graph.ir import Graph, Node, Ref, unique
from tfmini_core.schema import Trait
from tfmini_master.placement.colocation import Colocation, Group
from tfmini_master.placement.gpu_requests import is_on_ps
from tfmini_master.placement.light import constant_strings, is_integral, is_light, shape_arithmetic
from tfmini_master.placement.place import Placement, anchor, placed_nodes

# Whether a task's GPU can run the node. Only a worker knows, so the master is handed this.
RunsOnGpu: TypeAlias = Callable[[Node], bool]

# Stands for a task's CPUs. Tensors to and from other tasks pass through them, so to a node every
# other task counts as its own host too.
_HOST = ""
# Monitored sessions and input pipelines run these, which should not have to wait for a GPU.
_BOOKKEEPING = ("IsVariableInitialized", "CountUpTo")
# No GPU runs these as they were built, but earlier passes have replaced them by ops that one can.
# So being colocated with one does not keep a group on the CPU.
_REWRITTEN = {
    *("Placeholder", "Enter", "Exit", "NextIteration", "RefSwitch", "RefEnter", "RefIdentity"),
    *("ReadVariableOp", "ResourceGather", "If", "StatelessIf", "While", "StatelessWhile"),
    *("PartitionedCall", "StatefulPartitionedCall"),
}


def place_on_gpus(
    placement: Placement,
    gpus: Mapping[str, TaskGpus],
    colocation: Colocation,
    runs_on_gpu: RunsOnGpu,
) -> Graph:
    """`check_requests` has passed, so a request that cannot be met falls back to another device."""
    counts = {task: len(each.cards) for task, each in gpus.items() if each.cards}
    if not counts:
        return placement.graph
    return _GraphPlacer(_Rules(placement, counts, colocation, runs_on_gpu), placement.graph).place()


class _Rules:
    """What can be said of a node without looking at its neighbours."""

    def __init__(
        self,
        placement: Placement,
        counts: Mapping[str, int],
        colocation: Colocation,
        runs_on_gpu: RunsOnGpu,
    ) -> None:
        self._constraints = placement.constraints
        self._counts = counts
        self._colocation = colocation
        self._runs_on_gpu = runs_on_gpu
        self._light_groups: set[str] = set()

    def must_stay_on_cpu(self, node: Node) -> bool:
        """Whether its task has no GPU for it, or it has asked for the CPU."""
        constraint = self._constraints.get(node.name)
        asked = constraint and constraint.request.device_type
        if task_of(node.device) not in self._counts or asked == "CPU":
            return True
        return is_on_ps(node.device) and asked != "GPU"

    def can_run(self, node: Node) -> bool:
        if node.op == "_Arg":
            node = Node(node.name, "Identity", attrs={"T": node.attrs["T"]})
        return self._runs_on_gpu(node)

    def required_device(self, node: Node) -> str | None:
        """The device that a request or a group gives a node which could have any."""
        if (constraint := self._constraints.get(node.name)) is None:
            return None
        if constraint.request.device_type == "GPU":
            index = constraint.request.device_index or 0
            return gpu_beside(
                constraint.cpu, index if index < self._counts[task_of(constraint.cpu)] else 0
            )
        if (
            constraint.group is None
            or node.op == "Const"
            or not self._assign_group(constraint.group)
        ):
            return None
        return gpu_beside(constraint.cpu) if constraint.group.on_gpu else constraint.cpu

    def belongs_on_cpu(self, loop: Node) -> bool:
        """Whether the loop has work for the CPU, and would leave a GPU nothing but its counters."""
        inner = (node for body in loop.bodies.values() for node in placed_nodes(body))
        work = [
            node
            for node in inner
            if not is_light(node)
            and node.op != "_While"
            and task_of(node.device) == task_of(loop.device)
        ]
        movable = [node for node in work if not self.must_stay_on_cpu(node) and self.can_run(node)]
        return len(movable) < len(work) and all(is_integral(n) for n in movable if n.schema.pure)

    def _assign_group(self, group: Group) -> bool:
        """Chooses CPU or GPU for the group, once. False if it has only light nodes, and no need."""
        if group.on_gpu is None and group.member not in self._light_groups:
            targets = self._colocation.targets(group)
            if all(map(is_light, self._colocation.members(group))):
                self._light_groups.add(group.member)
            elif any(Trait.VARIABLE in target.schema.traits for target in targets):
                group.on_gpu = True
            else:
                group.on_gpu = all(
                    target.op in _REWRITTEN or self.can_run(target) for target in targets
                )
        return group.on_gpu is not None


class _GraphPlacer:
    """Places one graph: a step, or a loop's condition or body."""

    def __init__(
        self, rules: _Rules, graph: Graph, in_cpu_loop: bool = False, is_condition: bool = False
    ) -> None:
        self._rules = rules
        self._graph = graph
        self._in_cpu_loop = in_cpu_loop
        self._arithmetic = shape_arithmetic(graph)
        if is_condition:  # a comparison alone is no reason for a loop to span two devices
            self._arithmetic.update(n.name for n in graph if n.schema.pure and is_integral(n))
        self._strings = constant_strings(graph)
        self._restored: dict[str, str] = {}  # values straight from a checkpoint, and their tasks
        self._nodes: dict[str, Node] = {}
        self._free: dict[str, tuple[str, ...]] = {}  # each light node, and where its data is from

    def place(self, bound_args: Sequence[str | None] = ()) -> Graph:
        """`bound_args` gives the device of each argument that has no choice."""
        for node in self._graph:
            if node.op == "_While":
                self._nodes[node.name] = self._place_loop(node)
                continue
            bound = bound_args[node.attrs["index"]] if node.op == "_Arg" and bound_args else None
            device = bound or self._anchored(node) or self._fixed(node)
            if device is None:
                self._free[node.name] = unique(self._sources(node))
            self._nodes[node.name] = node._replace(device=device or node.device)
            if node.op == "RestoreV2":
                self._restored[node.name] = task_of(node.device)
            elif node.op == "Identity" and node.inputs[0].node in self._restored:
                self._restored[node.name] = self._restored[node.inputs[0].node]
        self._place_free()
        return self._graph.with_nodes(self._nodes.values())

    def _place_loop(self, loop: Node) -> Node:
        on_cpu = self._in_cpu_loop or self._rules.belongs_on_cpu(loop)
        bound = [anchor(self._nodes[ref.node], ref.port) for ref in loop.inputs]
        body = _GraphPlacer(self._rules, loop.attrs["body"], on_cpu).place(bound)
        count = len(loop.dtypes)
        bound[:count] = [arg.device for arg in body.args[:count]]  # one device in both graphs
        cond = _GraphPlacer(self._rules, loop.attrs["cond"], on_cpu, is_condition=True).place(bound)
        device = cond.nodes[cond.results[0].node].device
        return loop.with_attrs(cond=cond, body=body)._replace(device=device)

    def _anchored(self, node: Node) -> str | None:
        anchors = (anchor(self._nodes[ref.node], ref.port) for ref in node.inputs)
        device = next(filter(None, anchors), None)
        if device is None or not is_gpu(device):
            return device
        # A restore hands the variable host memory, and the first step that needs it moves that.
        restores = node.op == "Assign" and self._restored.get(node.inputs[1].node)
        if restores == task_of(device) or node.op in _BOOKKEEPING:
            return cpu_beside(device)
        return device

    def _fixed(self, node: Node) -> str | None:
        """None for a node that is free to follow its neighbours."""
        rules = self._rules
        if rules.must_stay_on_cpu(node):
            return node.device
        # `tf.group` gives its NoOps the devices that its inputs asked for. Those inputs may have
        # been placed elsewhere, so the NoOp follows them and not its own request.
        if node.name in self._strings or (node.op == "NoOp" and node.controls):
            return None
        if not rules.can_run(node) or self._prints_computed_strings(node):
            return node.device
        if required := rules.required_device(node):
            return required
        if self._in_cpu_loop and node.schema.pure:
            return node.device
        if is_light(node) or node.name in self._arithmetic:
            return None
        return gpu_beside(node.device)

    def _prints_computed_strings(self, node: Node) -> bool:
        return node.op == "Assert" and any(
            self._graph.dtype(ref) is dtypes.string and ref.node not in self._strings
            for ref in node.inputs
        )

    def _sources(self, node: Node) -> Iterator[str]:
        if node.op == "Const":
            return
        for name, port in node.inputs or [Ref(name, -1) for name in node.controls]:
            source = self._nodes[name]
            if source.op == "Const" or name in self._strings:
                continue
            if name in self._free and task_of(source.device) == task_of(node.device):
                yield from self._free[name]
            elif source.op == "_While" and port >= 0:
                yield _site_seen_from(source.attrs["body"].args[port].device, node)
            else:
                yield _site_seen_from(source.device, node)

    def _place_free(self) -> None:
        users: defaultdict[str, dict[str, None]] = defaultdict(dict)
        busy = {task_of(n.device): n.device for n in self._nodes.values() if is_gpu(n.device)}
        for node in reversed(list(self._nodes.values())):
            if node.name in self._free:
                site = self._choose(node, list(users[node.name]), busy.get(task_of(node.device)))
                self._nodes[node.name] = node = node._replace(device=site or node.device)
            for name, device in self._uses(node):
                if name in self._free:
                    users[name][_site_seen_from(device, self._nodes[name])] = None

    def _uses(self, node: Node) -> Iterator[tuple[str, str]]:
        """Each predecessor, with a device on which this node needs it."""
        yield from ((name, node.device) for name in node.controls if name not in self._strings)
        if node.op != "_While":
            yield from ((ref.node, node.device) for ref in node.inputs)
            return
        for body in node.bodies.values():
            for arg in (*body.args[: len(node.dtypes)], *body.used_args):
                yield node.inputs[arg.attrs["index"]].node, arg.device

    def _choose(self, node: Node, users: list[str], busy: str | None) -> str:
        """`busy` is a GPU of its task on which the graph has real work."""
        if node.name in self._strings:
            return users[0] if len(users) == 1 else _HOST
        sources = self._free[node.name]
        if node.op == "NoOp" and sources:
            users = [site for site in users if site in sources]
        shared = [site for site in sources if site in users]
        # A value on a GPU is copied off it as late as possible, since a later node may turn out to
        # need only its shape.
        choices = [*filter(None, shared), *shared, *filter(None, (*sources, *users))]
        if choices or sources or users:
            return choices[0] if choices else _HOST
        return busy or (gpu_beside(node.device) if node.dtypes and not self._in_cpu_loop else _HOST)


def _site_seen_from(device: str, node: Node) -> str:
    return device if is_gpu(device) and task_of(device) == task_of(node.device) else _HOST

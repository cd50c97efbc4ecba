"""Gives every node a task, and one of that task's CPUs. `gpu_place` then moves some to its GPUs.

A node that uses a variable or a resource goes where that is. Any other goes with its colocation
group, or else to the first device that fits what it asked for.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tfmini_core.errors import InvalidArgumentError
from tfmini_core.graph.devices import Device, parse_device
from tfmini_core.graph.ir import Graph, Node
from tfmini_core.schema import Effect
from tfmini_master.placement.colocation import Colocation, Group, requested_device


class Constraint(NamedTuple):
    """What a node has asked for beyond a task, alone or through its group."""

    node: Node
    request: Device
    cpu: str  # the CPU of the task that it has been given
    group: Group | None


class Placement(NamedTuple):
    graph: Graph
    constraints: Mapping[str, Constraint]  # by the node's name, in loops too


class Placer:
    def __init__(self, devices: Sequence[str], colocation: Colocation, soft: bool) -> None:
        """`devices` are the tasks' CPUs, in order of preference."""
        self._devices = {name: parse_device(name) for name in devices}
        self._colocation = colocation
        self._soft = soft
        self._chosen: dict[Device, str] = {}

    def place(self, graph: Graph) -> Placement:
        constraints: dict[str, Constraint] = {}
        return Placement(self._place(graph, constraints), constraints)

    def _place(
        self,
        graph: Graph,
        constraints: dict[str, Constraint],
        bound_args: Sequence[str | None] = (),
    ) -> Graph:
        """`bound_args` gives the device of each argument that has no choice."""
        placed: dict[str, Node] = {}
        anchored: set[str] = set()  # nodes with an output that cannot leave its task
        for node in graph:
            device = None
            if node.op == "_Arg" and bound_args:
                device = bound_args[node.attrs["index"]]
            elif node.op == "_While":
                node = self._place_loop(node, placed, constraints)
                device = node.device
            elif not anchored.isdisjoint([ref.node for ref in node.inputs]):
                devices = (anchor(placed[ref.node], ref.port) for ref in node.inputs)
                device = next(filter(None, devices), None)
            placed[node.name] = node = node._replace(
                device=device or self._device_of(node, constraints)
            )
            if any(dtype.is_ref or not dtype.is_numpy_compatible for dtype in node.dtypes):
                anchored.add(node.name)
        return graph.with_nodes(placed.values())

    def _place_loop(
        self, node: Node, placed: dict[str, Node], constraints: dict[str, Constraint]
    ) -> Node:
        variables = len(node.attrs["T"])
        bound = [
            anchor(placed[ref.node], ref.port) if index < variables else placed[ref.node].device
            for index, ref in enumerate(node.inputs)
        ]
        cond, body = (
            self._place(node.attrs[name], constraints, bound) for name in ("cond", "body")
        )
        device = cond.nodes[cond.results[0].node].device
        return node.with_attrs(cond=cond, body=body)._replace(device=device)

    def _device_of(self, node: Node, constraints: dict[str, Constraint]) -> str:
        if (group := self._colocation.group_of(node, self._choose, self._soft)) is not None:
            constraints[node.name] = Constraint(node, group.request, group.cpu, group)
            return group.cpu
        request = requested_device(node)
        device = self._choose(node, request)
        if request.device_type is not None:
            constraints[node.name] = Constraint(node, request, device, None)
        if node.schema.effect is Effect.HANDLE:
            self._colocation.remember(node.name, request, device)
        return device

    def _choose(self, node: Node, request: Device) -> str:
        if request not in self._chosen:
            attempts = [request]
            # Another kind of device, but never another task. Only the task knows of its GPUs.
            if self._soft or request.device_type == "GPU":
                attempts.append(request._replace(device_type=None, device_index=None))
            fitting = (
                name
                for each in attempts
                for name, device in self._devices.items()
                if each.agrees_with(device)
            )
            name = next(fitting, None)
            if name is None:
                raise self._no_such_device(node, request)
            self._chosen[request] = name
        return self._chosen[request]

    def _no_such_device(self, node: Node, request: Device) -> InvalidArgumentError:
        names = list(self._devices)
        shown = ", ".join(names if len(names) <= 8 else [*names[:7], "..."])
        fix = "correct the tf.device block, or open the session on a cluster that has this task"
        if any(
            parse_device(request.task_name).agrees_with(each) for each in self._devices.values()
        ):
            fix = "set allow_soft_placement=True in the session's ConfigProto, or drop the request"
        is_known = request.device_type in (None, "CPU", "GPU")
        note = "" if is_known else "tfmini runs on CPUs and GPUs only, and "
        cause = f"cannot place it on {request}: {note}the session's CPUs are {shown}"
        return InvalidArgumentError.at(node, cause, fix)


def placed_nodes(graph: Graph) -> Iterator[Node]:
    """With those of its loops, but not of a dataset's function, which keep what they asked for."""
    for node in graph:
        yield node
        for body in node.bodies.values() if node.op == "_While" else ():
            yield from placed_nodes(body)


def anchor(node: Node, port: int) -> str | None:
    """The device that holds this output, if it is a variable or a resource."""
    dtype = node.dtypes[port]
    if dtype.is_numpy_compatible and not dtype.is_ref:
        return None
    device: str = node.attrs["body"].args[port].device if node.op == "_While" else node.device
    return device

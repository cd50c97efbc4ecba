"""Which nodes must share a device, and where each such group has been put.

This belongs to a session and not to a plan: a variable must stay where the first step put it,
whichever of its neighbours a later step prunes.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from tfmini_core.errors import InvalidArgumentError
from tfmini_core.graph.devices import Device, parse_device
from tfmini_core.graph.ir import Node
from tfmini_master.passes.builders import COLOCATION


@dataclass
class Group:
    """A group that has been placed."""

    member: str  # any one of them, by which the group is found
    request: Device  # what its members asked for, between them
    cpu: str  # on its task
    on_gpu: bool | None = None  # for members that could have either; None until it is decided


class Colocation:
    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes
        self._roots: dict[str, str] = {}  # a union-find, in which each name points at its root
        self._members: dict[str, list[str]] = {}
        self._placed: dict[str, Group] = {}

    def add(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            for partner in _partners(node):
                self._join(partner, node.name)

    def group_of(
        self, node: Node, choose: Callable[[Node, Device], str], soft: bool
    ) -> Group | None:
        """The node's group, or None if it is in none."""
        root = self._root(next(iter(_partners(node)), node.name))
        if root not in self._members and not _partners(node):
            return None
        if root not in self._placed:
            request = self._request(root, soft)
            self._placed[root] = Group(root, request, choose(node, request))
        return self._placed[root]

    def remember(self, name: str, request: Device, cpu: str) -> None:
        """Notes where a node with state was put, in case a later node asks to join it."""
        self._placed.setdefault(name, Group(name, request, cpu))

    def members(self, group: Group) -> list[Node]:
        """As they were built, those too that the step does not need."""
        names = self._members.get(self._root(group.member), [group.member])
        return [self._nodes[name] for name in names if name in self._nodes]

    def targets(self, group: Group) -> list[Node]:
        """The members that other members asked to be colocated with."""
        members = self.members(group)
        named = {name for member in members for name in _partners(member)}
        return [member for member in members if member.name in named]

    def _request(self, root: str, soft: bool) -> Device:
        request = Device()
        for name in self._members.get(root, [root]):
            member = self._nodes.get(name)
            if member is None or any(port.is_ref for port in member.schema.inputs):
                continue  # an update goes to its variable, whatever it asks for
            asked = requested_device(member)
            if asked.agrees_with(request):
                request = request.overridden_by(asked)
            elif not soft:
                raise InvalidArgumentError.at(
                    member,
                    f"it asks for {asked}, but must be with '{root}' on {request}",
                    "drop one of the two requests, or set allow_soft_placement=True",
                )
        return request

    def _root(self, name: str) -> str:
        return self._roots.get(name, name)

    def _join(self, first: str, second: str) -> None:
        kept, merged = self._root(first), self._root(second)
        if kept == merged or (kept in self._placed and merged in self._placed):
            return
        if len(self._members.get(merged, ())) > len(self._members.get(kept, ())):
            kept, merged = merged, kept
        moved = self._members.pop(merged, [merged])
        self._members.setdefault(kept, [kept]).extend(moved)
        self._roots.update(dict.fromkeys(moved, kept))
        if merged in self._placed:
            self._placed[kept] = self._placed.pop(merged)


def _partners(node: Node) -> list[str]:
    groups = node.attrs.get(COLOCATION, ())
    return (
        [str(group).removeprefix("loc:@") for group in groups] if isinstance(groups, tuple) else []
    )


def requested_device(node: Node) -> Device:
    try:
        return parse_device(node.device)
    except ValueError as error:
        raise InvalidArgumentError.at(node, str(error)) from None

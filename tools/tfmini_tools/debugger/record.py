"""One watched step, complete in itself: its tensors in order, its nodes, and their source lines."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tfmini.framework.tensor import Operation, predecessors
from tfmini_core.graph.devices import task_of
from tfmini_core.graph.ir import Ref
from tfmini_core.services.watching import Observation, Source

_GRADIENT_SCOPE = re.compile(r"(?:.*/)?gradients(?:_\d+)?/(.+?)_grad(?:_\d+)?/")


class NodeInfo(NamedTuple):
    op: str
    inputs: Sequence[str]
    controls: Sequence[str]
    device: str  # as it was asked for
    origin: str


@dataclass(frozen=True, eq=False)
class StepRecord:
    number: int  # counts the runs of its debugger, from 1
    fetches: Sequence[str]
    feeds: Sequence[str]
    error: str  # "" if the step succeeded
    nodes: dict[str, NodeInfo]
    lines: dict[str, str]  # the text at each origin
    tensors: Sequence[Observation]  # each comes after those that it was computed from

    def named(self, name: str) -> list[Observation]:
        """Every value that a tensor had. A node stands for its first output."""
        ref = Ref.parse(name)
        if str(ref) not in self._by_name:  # `v/read` is only another name for `v`
            ref = ref._replace(node=ref.node.removesuffix("/read"))
        return self._by_name.get(str(ref), [])

    def inputs_of(self, tensor: Observation) -> list[tuple[str, Observation | None]]:
        """The name of each input, and the value that it had if that was seen."""
        position = self._positions[tensor]

        def find(source: Source) -> Observation | None:
            # A write that did not change the value is not recorded, so take the latest up to it.
            earlier = [
                each
                for each in self._by_key.get((source.name, tensor.iteration), ())
                if self._positions[each] < position and each.node != tensor.node
                if each.version <= source.version
            ]
            return earlier[-1] if earlier else None

        return [(source.name, find(source)) for source in tensor.inputs]

    def consumers(self, node: str) -> list[str]:
        return [
            name
            for name, info in self.nodes.items()
            if node in info.controls or any(Ref.parse(each).node == node for each in info.inputs)
        ]

    def op(self, node: str) -> str:
        """The op's type. Nodes that the master made from a function's body are not in the graph."""
        return self.nodes[node].op if node in self.nodes else "?"

    def forward_node(self, node: str) -> str | None:
        """The node whose gradient this one is part of."""
        match = _GRADIENT_SCOPE.match(node)
        return match[1] if match and match[1] in self.nodes else None

    @cached_property
    def _positions(self) -> dict[Observation, int]:
        return {each: index for index, each in enumerate(self.tensors)}

    @cached_property
    def _by_name(self) -> dict[str, list[Observation]]:
        groups = defaultdict(list)
        for each in self.tensors:
            groups[each.name].append(each)
        return groups

    @cached_property
    def _by_key(self) -> dict[tuple[str, tuple[int, ...]], list[Observation]]:
        groups = defaultdict(list)
        for each in self.tensors:
            groups[each.name, each.iteration].append(each)
        return groups


def in_execution_order(observations: Iterable[Observation]) -> list[Observation]:
    """Merges the tasks' sequences by time. Where their clocks disagree, the data flow decides."""
    tasks: dict[str, deque[Observation]] = defaultdict(deque)
    # The task that produces each value which is not yet in `ordered`.
    owners: dict[tuple[Source, tuple[int, ...]], str] = {}
    for each in observations:
        tasks[task_of(each.device)].append(each)
        owners.setdefault((Source(each.name, each.version), each.iteration), task_of(each.device))
    ordered: list[Observation] = []
    latest: dict[tuple[str, tuple[int, ...]], Observation] = {}

    def rank(task: str) -> tuple[bool, float]:
        head = tasks[task][0]
        must_wait = any(owners.get((each, head.iteration), task) != task for each in head.inputs)
        return must_wait, head.time

    while waiting := [task for task, rest in tasks.items() if rest]:
        each = tasks[min(waiting, key=rank)].popleft()
        owners.pop((Source(each.name, each.version), each.iteration), None)
        key = each.name, each.iteration
        if not _repeats(each, latest.get(key)):
            ordered.append(each)
            latest[key] = each
    return ordered


def _repeats(tensor: Observation, earlier: Observation | None) -> bool:
    """Finds duplicates, as when two tasks get one feed or two nodes one variable."""
    if earlier is None or tensor.value is None or earlier.value is None:
        return False
    if tensor.is_computed and tensor.node != earlier.node:
        return False
    if tensor.value.dtype.hasobject:
        return bool(tensor.value.tolist() == earlier.value.tolist())
    return tensor.shape == earlier.shape and tensor.value.tobytes() == earlier.value.tobytes()


def describe_nodes(roots: Iterable[Operation]) -> dict[str, NodeInfo]:
    """The ops that `roots` depend on, in the order in which they were made."""
    found: set[Operation] = set()
    pending = list(roots)
    while pending:
        if (op := pending.pop()) not in found:
            found.add(op)
            pending += predecessors(op)
    return {
        op.name: NodeInfo(
            op.type,
            [tensor.name for tensor in op.inputs],
            [each.name for each in op.control_inputs],
            op.device,
            op.origin,
        )
        for op in sorted(found, key=lambda op: op.serial)
    }

"""Notes when each node of a task's part ran. Only a traced step has a Recorder.

The running step pays for little more than reading the clock. Everything else about a node is
looked up afterwards, in the part as it was registered.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tfmini_core.dtypes import as_dtype
from tfmini_core.ir import Graph, Node
from tfmini_core.tracing import PART_START, Output, Span, Trace

if TYPE_CHECKING:
    from tfmini_worker.environment import Step

MOST_SPANS = 50_000  # after which the rest of a loop's rounds become one span


class KernelCost(NamedTuple):
    """Whom to charge for one compiled kernel."""

    nodes: tuple[str, ...]
    has_leader: bool  # the first node drives the loop, and the others ride along in registers
    allocated: int


class Recorder:
    """Its times are by the monotonic clock."""

    def __init__(self) -> None:
        self._spans: list[Span] = []
        self._calls: list[tuple[Sequence[str], Sequence[KernelCost], Sequence[int]]] = []
        self._count = 0
        self._open_loops: list[None] = []  # a counter that threads can share
        self._itemised_until = 0
        self._has_dropped = False

    def note(
        self,
        node: Node,
        start: int,
        end: int,
        results: Sequence[Any],
        allocated: int = 0,
        message: str = "",
    ) -> None:
        if not self._has_room(1, end):
            return
        outputs = tuple(
            Output(port, as_dtype(value.dtype), value.shape)
            for port, value in enumerate(results)
            if isinstance(value, np.ndarray)
        )
        self._spans.append(
            Span(node.name, start, end, outputs=outputs, allocated=allocated, message=message)
        )

    def note_region(
        self, nodes: Sequence[str], kernels: Sequence[KernelCost], edges: Sequence[int]
    ) -> None:
        """One call of compiled code. Kernel `i` ran from `edges[i]` to `edges[i + 1]`."""
        if self._has_room(len(nodes), edges[-1]):
            self._calls.append((nodes, kernels, edges))

    def enter_loop(self) -> None:
        self._open_loops.append(None)

    def leave_loop(self, node: Node, start: int, end: int) -> None:
        """A loop's rounds speak for it, unless there were too many to keep."""
        self._open_loops.pop()
        if self._has_dropped and not self._open_loops:
            self._has_dropped = False
            self._spans.append(Span(node.name, max(start, self._itemised_until), end))

    def _has_room(self, count: int, end: int) -> bool:
        if self._open_loops and self._count >= MOST_SPANS:
            self._has_dropped = True
            return False
        self._count += count
        self._itemised_until = end
        return True

    def described(self, graph: Graph, epoch: int) -> Iterator[Span]:
        """Leaves out the nodes that the compiler made up, such as a region's shell."""
        nodes = {node.name: node for node in graph.walk()}
        compiled = (_shares(number, *call) for number, call in enumerate(self._calls, 1))
        for span in itertools.chain(self._spans, *compiled):
            node = nodes.get(span.name)
            if node is not None and node.op not in ("Const", "_Arg"):
                inputs = [str(ref) if ref.port else ref.node for ref in node.inputs]
                yield span.shifted(epoch)._replace(
                    op=node.op,
                    device=node.device,
                    origin=node.origin,
                    inputs=(*inputs, *(f"^{name}" for name in node.controls)),
                )


def _shares(
    region: int, nodes: Sequence[str], kernels: Sequence[KernelCost], edges: Sequence[int]
) -> Iterator[Span]:
    """Splits each kernel's time evenly among its nodes, unless one of them leads it."""
    working = {name for kernel in kernels for name in kernel.nodes}
    # The others were worked out while compiling, or are only views.
    yield from (Span(n, edges[0], edges[0], region=region) for n in nodes if n not in working)
    for kernel, start, end in zip(kernels, edges, edges[1:]):
        sharers = 1 if kernel.has_leader else len(kernel.nodes)
        for index, name in enumerate(kernel.nodes):
            first, last = (
                start + (end - start) * min(i, sharers) // sharers for i in (index, index + 1)
            )
            allocated = kernel.allocated if index == sharers - 1 else 0
            yield Span(name, first, last, allocated=allocated, region=region)


def run_recorded(
    run: Callable[[Sequence[Any], Step], list[Any]],
    graph: Graph,
    trace: Trace,
    args: Sequence[Any],
    step: Step,
) -> list[Any]:
    """Runs a task's part as ever, compiled or not, and adds its spans to `trace`."""
    step.recorder = recorder = Recorder()
    start = trace.now()
    results = run(args, step)
    first = [
        Span(PART_START, start, start, "NoOp", node.device) for node in itertools.islice(graph, 1)
    ]
    trace.defer(lambda: [*first, *recorder.described(graph, trace.epoch)])
    return results

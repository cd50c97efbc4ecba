"""Notes when each node of a task's part ran, and why not compiled. Only a traced step has one.

The running step pays for little more than reading the clock. Everything else about a node is
looked up afterwards, in the part as it was registered.
"""

from __future__ import annotations

import functools
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfmini_core.dtypes import as_dtype
from tfmini_core.graph.devices import cpu_beside, is_gpu
from tfmini_core.graph.ir import Graph, Node
from tfmini_core.services.tracing import Span, SpanOutput
from tfmini_core.services.watching import is_watched
from tfmini_worker.profiling import reasons

MAX_SPANS = 50_000  # after which the rest of a loop's iterations are kept only as totals


class KernelCost(NamedTuple):
    """The source nodes to which one compiled kernel's time and memory are charged."""

    nodes: tuple[str, ...]
    has_anchor: bool  # the first node is the heavy one, and the others are its epilogue
    allocated: int


class _Call(NamedTuple):
    """One call of compiled code. Its kernels' times, summed over iterations, lie end to end."""

    nodes: Sequence[str]
    kernels: Sequence[KernelCost]
    edges: Sequence[int]  # kernel `i` has the time from `edges[i]` to `edges[i + 1]`


class Recorder:
    """Collects one traced step's spans, timed by the monotonic clock."""

    def __init__(self) -> None:
        self._spans: list[Span] = []
        self._calls: list[_Call] = []
        self._reasons: dict[str, str] = {}  # for each node's next run in NumPy
        self._failures: dict[str, Sequence[str]] = {}  # for each node whose code gave up, where
        self._remarks: dict[str, str] = {}  # on nodes that were placed on a GPU, compiled or not
        self._on_gpu: set[str] = set()  # those that ran there
        self._count = 0
        self._open_loops: list[None] = []  # a counter that threads can share
        self._itemised_until = 0
        self._totals: Counter[Span] = Counter()  # nanoseconds, by a span with no times
        self._call_totals: dict[int, _Call] = {}  # by the identity of the kernels; from time 0

    def note(
        self,
        node: Node,
        start: int,
        end: int,
        results: Sequence[Any],
        allocated: int = 0,
        message: str = "",
    ) -> None:
        reason = self._reasons.get(node.name, "")
        if not self._reserve_spans(1, end):
            unpaired = message and node.name  # a total covers many messages, so has no key
            self._totals[Span(node.name, 0, 0, message=unpaired, reason=reason)] += end - start
            return
        outputs = tuple(
            SpanOutput(port, as_dtype(value.dtype), value.shape)
            for port, value in enumerate(results)
            if isinstance(value, np.ndarray)
        )
        span = Span(node.name, start, end, outputs=outputs, allocated=allocated, message=message)
        self._spans.append(span._replace(reason=reason))

    def note_region(
        self,
        nodes: Sequence[str],
        kernels: Sequence[KernelCost],
        edges: Sequence[int],
        is_on_gpu: bool = False,
    ) -> None:
        """One call of compiled code. Kernel `i` took `edges[i + 1] - edges[i]` in all."""
        if is_on_gpu:
            self._on_gpu.update(nodes)
            for name in nodes:  # which other code may have declined
                self._remarks.pop(name, None)
        if self._reserve_spans(len(nodes), edges[-1]):
            self._calls.append(_Call(nodes, kernels, edges))
            return
        so_far = self._call_totals.get(id(kernels))
        totals: Iterable[int] = so_far.edges if so_far else itertools.repeat(0)
        added = [total + edge - edges[0] for total, edge in zip(totals, edges)]
        self._call_totals[id(kernels)] = _Call(nodes, kernels, added)

    def note_reasons(self, by_node: Mapping[str, str]) -> None:
        """Why these nodes are about to run in NumPy."""
        self._reasons.update(by_node)

    def note_failure(self, nodes: Sequence[str], suspects: Sequence[str] = ()) -> None:
        """The code for `nodes` failed in a kernel of the `suspects`. An earlier note is kept."""
        self._failures = dict.fromkeys(nodes, suspects) | self._failures

    def note_remark(self, nodes: Iterable[str], remark: str) -> None:
        """How these nodes ran on their GPU, or why they did not. An earlier remark is kept."""
        self._remarks = dict.fromkeys(nodes, remark) | self._remarks

    def note_interpreted(self, loop: Node) -> None:
        """Adds an empty span to carry a loop's reason. Its time is charged to its nodes."""
        now = time.monotonic_ns()
        self.note(loop, now, now, ())

    def enter_loop(self) -> None:
        self._open_loops.append(None)

    def leave_loop(self, start: int, end: int) -> None:
        """Spreads the totals over the time of the iterations that were too many to record."""
        self._open_loops.pop()
        if self._open_loops:
            return
        totals, self._totals = self._totals, Counter()
        calls, self._call_totals = list(self._call_totals.values()), {}
        now = max(start, self._itemised_until)
        # Nodes that ran side by side took more time in all than there was.
        needed = totals.total() + sum(call.edges[-1] for call in calls)
        scale = min(1, max(end - now, 0) / max(needed, 1))
        for call in calls:
            edges = [now + int(edge * scale) for edge in call.edges]
            self._calls.append(call._replace(edges=edges))
            now = edges[-1]
        for span, total in totals.items():
            self._spans.append(span._replace(start=now, end=(now := now + int(total * scale))))

    def _reserve_spans(self, count: int, end: int) -> bool:
        if self._open_loops and self._count >= MAX_SPANS:
            return False
        self._count += count
        self._itemised_until = end
        return True

    def described(
        self, graph: Graph, epoch: int, why_not_lowered: Callable[[Node], str]
    ) -> Iterator[Span]:
        """Leaves out the nodes that the compiler made up, such as a region's shell."""
        nodes, has_debugger = {node.name: node for node in graph.walk()}, is_watched(graph)

        @functools.cache
        def explained(name: str, noted: str) -> str:
            """Prefers a lasting reason to a passing one, such as that the step is still cold."""
            if name in self._remarks:
                noted = self._remarks[name]
            elif noted == reasons.SWITCHED_OFF:
                noted = reasons.WATCHED if has_debugger else noted
            elif name in self._failures:
                suspects = [nodes[each] for each in self._failures[name] if each in nodes]
                noted = reasons.failed_check(suspects)
            else:
                noted = why_not_lowered(nodes[name]) or noted
            return noted and reasons.as_sentence(noted)

        compiled = (_shares(number, *call) for number, call in enumerate(self._calls, 1))
        for span in itertools.chain(self._spans, *compiled):
            node = nodes.get(span.name)
            if node is not None and node.op not in ("Const", "_Arg"):
                inputs = [str(ref) if ref.port else ref.node for ref in node.inputs]
                is_in_place = span.message or (span.region and span.name in self._on_gpu)
                is_plain = span.region and span.name not in self._remarks
                yield span.shifted(epoch)._replace(
                    op=node.op,
                    device=node.device
                    if is_in_place or not is_gpu(node.device)
                    else cpu_beside(node.device),
                    origin=node.origin,
                    inputs=(*inputs, *(f"^{name}" for name in node.controls)),
                    reason="" if is_plain else explained(span.name, span.reason),
                )


def _shares(
    region: int, nodes: Sequence[str], kernels: Sequence[KernelCost], edges: Sequence[int]
) -> Iterator[Span]:
    """Splits each kernel's time evenly among its nodes, or gives all of it to its anchor."""
    working = {name for kernel in kernels for name in kernel.nodes}
    # The others were worked out while compiling, or are only views.
    yield from (Span(n, edges[0], edges[0], region=region) for n in nodes if n not in working)
    for kernel, start, end in zip(kernels, edges, edges[1:]):
        sharers = 1 if kernel.has_anchor else len(kernel.nodes)
        for index, name in enumerate(kernel.nodes):
            first, last = (
                start + (end - start) * min(i, sharers) // sharers for i in (index, index + 1)
            )
            allocated = kernel.allocated if index == sharers - 1 else 0
            yield Span(name, first, last, allocated=allocated, region=region)

"""`timeline.Timeline`: a traced step in the Chrome trace format, which Perfetto opens."""

from __future__ import annotations

import heapq
import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from tfmini.framework.graph import Graph
from tfmini_core import shapes
from tfmini_core.graph.ir import Ref
from tfmini_core.proto.config_pb2 import StepStats
from tfmini_core.services.tracing import Span, allocator_of, decode_spans

__all__ = ["Timeline"]

_Event: TypeAlias = dict[str, Any]


class _PlacedSpan(NamedTuple):
    span: Span
    pid: int
    tid: int


def rows_for(spans: Sequence[Span]) -> list[int]:
    """The lowest row for each span in which it overlaps no other. They come sorted by start."""
    busy: list[tuple[int, int]] = []
    free: list[int] = []
    rows = []
    for span in spans:
        while busy and busy[0][0] <= span.start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        rows.append(heapq.heappop(free) if free else len(busy))
        heapq.heappush(busy, (span.end, rows[-1]))
    return rows


class Timeline:
    """Takes the `step_stats` of a RunMetadata. `graph` supplies source lines that they lack."""

    def __init__(self, step_stats: StepStats, graph: Graph | None = None) -> None:
        if type(step_stats).__name__ != "StepStats":
            raise TypeError(
                f"expected run_metadata.step_stats, but got {type(step_stats).__name__}"
            )
        spans = decode_spans(StepStats.FromString(step_stats.SerializeToString()))
        spans.sort(key=lambda span: (span.device, span.start, span.end))
        self._graph = graph
        self._zero = min((span.start for span in spans), default=0)
        self._placed: list[_PlacedSpan] = []
        for pid, (_, group) in enumerate(itertools.groupby(spans, lambda span: span.device), 1):
            own = list(group)
            self._placed += (
                _PlacedSpan(span, pid, row + 1) for span, row in zip(own, rows_for(own))
            )

    def generate_chrome_trace_format(
        self, show_dataflow: bool = True, show_memory: bool = False, op_time: str = "schedule"
    ) -> str:
        """JSON with a process for each device. A node has one span, whatever `op_time` says."""
        if op_time not in ("schedule", "gpu", "all"):
            raise ValueError(f"op_time must be 'schedule', 'gpu' or 'all', but is {op_time!r}")
        devices = {each.pid: each.span.device for each in self._placed}
        events: list[_Event] = [
            {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": f"{device} Compute"}}
            for pid, device in devices.items()
        ]
        events += map(self._slice, self._placed)
        events += self._arrows() if show_dataflow else ()
        events += self._memory() if show_memory else ()
        return json.dumps({"traceEvents": events, "displayTimeUnit": "ns"})

    def _at(self, placed: _PlacedSpan, time: int) -> _Event:
        # Counted from the step's start, since a float of microseconds since 1970 is too coarse.
        return {"pid": placed.pid, "tid": placed.tid, "ts": (time - self._zero) / 1000}

    def _slice(self, placed: _PlacedSpan) -> _Event:
        span = placed.span
        op = self._graph and self._graph.find_op(span.name)
        args = {
            "name": span.name,
            "op": span.op,
            "line": span.origin or (op.origin if op else ""),
            "compiled region": span.region,
            "not compiled": span.reason,
            **{f"input{index}": name for index, name in enumerate(span.inputs)},
            **{f"output{x.port}": f"{x.dtype.name} {shapes.show(x.shape)}" for x in span.outputs},
        }
        return {
            **self._at(placed, span.start),
            "ph": "X",
            "cat": "Op",
            "name": span.op,
            "dur": span.duration / 1000,
            "args": {key: value for key, value in args.items() if value},
        }

    def _edges(self) -> Iterator[tuple[_PlacedSpan, _PlacedSpan]]:
        """Each value's producer and consumer. In a loop, the producer is that node's latest run."""
        sends = {each.span.message: each for each in self._placed if each.span.op == "_Send"}
        latest: dict[tuple[str, str], _PlacedSpan] = {}
        # By task, since a node that was placed on a GPU may have run on the CPU after all.
        for each in sorted(self._placed, key=lambda each: (each.span.start, each.span.end)):
            task = each.span.device.partition("/device:")[0]  # TensorFlow's may name a stream
            if each.span.message in sends and each.span.message and each.span.op == "_Recv":
                yield sends[each.span.message], each
            keys = ((task, Ref.parse(name).node) for name in each.span.inputs)
            yield from ((latest[key], each) for key in keys if key in latest)
            latest[task, each.span.name] = each

    def _arrows(self) -> Iterator[_Event]:
        for number, (producer, consumer) in enumerate(self._edges(), 1):
            if (producer.pid, producer.tid) != (consumer.pid, consumer.tid):
                flow = {"cat": "DataFlow", "name": producer.span.name, "id": number}
                # An arrow belongs to the slice that encloses its end, so each end is just inside.
                is_received = consumer.span.op == "_Recv"
                arrival = max(consumer.span.start, consumer.span.end - 1 if is_received else 0)
                yield {**flow, **self._at(producer, producer.span.start), "ph": "s"}
                yield {**flow, **self._at(consumer, arrival), "ph": "f", "bp": "e"}

    def _memory(self) -> Iterator[_Event]:
        """A result counts from when its node starts until its last reader ends."""
        freed = {each: each.span.end for each in self._placed if each.span.allocated}
        for producer, consumer in self._edges():
            if producer in freed:
                freed[producer] = max(freed[producer], consumer.span.end)
        changes = [(each.span.start, each.span.allocated, each) for each in freed]
        changes += [(time, -each.span.allocated, each) for each, time in freed.items()]
        held: defaultdict[int, int] = defaultdict(int)
        for time, change, each in sorted(changes, key=lambda entry: entry[0]):
            held[each.pid] += change
            name = allocator_of(each.span)
            counter = {"ph": "C", "cat": "Memory", "name": name, "args": {name: held[each.pid]}}
            yield {**counter, **self._at(each, time)}

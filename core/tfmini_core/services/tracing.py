"""What a traced step did and when, gathered from every task onto one clock.

Each process times its spans by its own clock. The caller that collects them converts them to its
clock, with an offset that it estimates from the timestamps of the request and the reply.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tfmini_core.dtypes import DType
from tfmini_core.graph.devices import task_of
from tfmini_core.proto.config_pb2 import NodeExecStats, StepStats
from tfmini_core.proto.tensor_pb2 import DataType
from tfmini_core.shapes import Shape, product
from tfmini_core.wire.codec import decode_dtype, decode_shape, encode_shape

PART_START = "_SOURCE"  # TensorFlow's name for the moment at which a task begins its part


class SpanOutput(NamedTuple):
    port: int
    dtype: DType
    shape: Shape

    @property
    def size(self) -> int:
        """In bytes."""
        return (product(self.shape) or 0) * self.dtype.size


class Span(NamedTuple):
    """One run of one node. Times are nanoseconds since the epoch."""

    name: str
    start: int
    end: int
    op: str = ""
    device: str = ""
    origin: str = ""
    inputs: tuple[str, ...] = ()
    outputs: tuple[SpanOutput, ...] = ()
    allocated: int = 0  # bytes of new memory that its results took
    region: int = 0  # numbers the calls of compiled code on its task; 0 if NumPy ran it
    message: str = ""  # the key that pairs a Send with its Recv
    reason: str = ""  # why NumPy ran it, in a sentence for the user

    @property
    def duration(self) -> int:
        return self.end - self.start

    def shifted(self, by: int) -> Span:
        return self._replace(start=self.start + by, end=self.end + by)


class Trace:
    """The spans of one step. Any thread may add to them."""

    def __init__(self) -> None:
        # Spans use the monotonic clock, as compiled code does, plus this offset to the time of day.
        # A pause between the two readings makes the offset too small, so we keep the largest.
        self.epoch = max(time.time_ns() - time.monotonic_ns() for _ in range(3))
        self.began = self.now()
        self._sources: list[Callable[[], Iterable[Span]]] = []

    def now(self) -> int:
        return self.epoch + time.monotonic_ns()

    def defer(self, source: Callable[[], Iterable[Span]]) -> None:
        """Adds spans that are made only once the step is over, so as not to slow it."""
        self._sources.append(source)

    def spans(self) -> list[Span]:
        return in_causal_order([span for source in self._sources for span in source()])

    def merge(self, stats: StepStats, sent_at: int) -> None:
        """Adds the spans of a reply that has just come, to a request that left at `sent_at`."""
        offset = clock_offset(sent_at, stats.received_nanos, stats.replied_nanos, self.now())
        self.defer(lambda: (span.shifted(-offset) for span in decode_spans(stats)))

    def encode(self) -> StepStats:
        stats = StepStats(received_nanos=self.began)
        by_device: dict[str, list[Span]] = {}
        for span in sorted(self.spans(), key=lambda span: span.start):
            by_device.setdefault(span.device, []).append(span)
        for device, spans in sorted(by_device.items()):
            stats.dev_stats.add(device=device, node_stats=map(_encode_span, spans))
        stats.replied_nanos = self.now()
        return stats


def clock_offset(sent_at: int, received_at: int, replied_at: int, returned_at: int) -> int:
    """How far the remote clock is ahead of ours. It gave `received_at` and `replied_at`.

    No message arrives before it is sent, which bounds the offset on both sides. If 0 is within the
    bounds we take that, as it is exact on one host. Otherwise we take the midpoint, as NTP does.
    """
    least, most = replied_at - returned_at, received_at - sent_at
    return 0 if least <= 0 <= most else (least + most) // 2


def in_causal_order(spans: list[Span]) -> list[Span]:
    """Delays whole tasks by the least that makes each tensor arrive after it was sent."""
    sends = {span.message: span for span in spans if span.op == "_Send"}
    # For each message: its sender, its receiver, and how much too early it seems to have arrived.
    edges = [
        (task_of(send.device), task_of(span.device), send.start + 1 - span.end)
        for span in spans
        if span.op == "_Recv" and (send := sends.get(span.message))
    ]
    edges = [edge for edge in edges if edge[0] != edge[1]]  # a task's devices share its clock
    if all(violation <= 0 for _, _, violation in edges):
        return spans
    delays = {task: 0 for edge in edges for task in edge[:2]}
    for _ in range(len(delays)):
        for sender, receiver, violation in edges:
            delays[receiver] = max(delays[receiver], delays[sender] + violation)
    return [span.shifted(delays.get(task_of(span.device), 0)) for span in spans]


def allocator_of(span: Span) -> str:
    # Not `is_gpu`, since TensorFlow's own traces have names such as /device:GPU:0/stream:all.
    return "gpu" if "/device:GPU:" in span.device else "cpu"


def _encode_span(span: Span) -> NodeExecStats:
    micros = span.end // 1000 - span.start // 1000
    stats = NodeExecStats(
        node_name=span.name,
        timeline_label=f"{span.name} = {span.op}({', '.join(span.inputs)})",
        all_start_micros=span.start // 1000,
        op_end_rel_micros=micros,
        all_end_rel_micros=micros,
        all_start_nanos=span.start,
        op_end_rel_nanos=span.duration,
        all_end_rel_nanos=span.duration,
        origin=span.origin,
        region=span.region,
        message=span.message,
        reason=span.reason,
    )
    if span.allocated:
        stats.memory.add(allocator_name=allocator_of(span), total_bytes=span.allocated)
    for output in span.outputs:
        description = stats.output.add(slot=output.port).tensor_description
        description.dtype = DataType.ValueType(output.dtype.as_datatype_enum)
        description.shape.CopyFrom(encode_shape(output.shape))
        description.allocation_description.requested_bytes = output.size
    return stats


def decode_spans(stats: StepStats) -> list[Span]:
    """Reads TensorFlow's own StepStats too."""
    return [_decode_span(node, each.device) for each in stats.dev_stats for node in each.node_stats]


def _decode_span(stats: NodeExecStats, device: str) -> Span:
    op, _, inputs = stats.timeline_label.partition(" = ")[2].removesuffix(")").partition("(")
    start = stats.all_start_nanos or stats.all_start_micros * 1000
    return Span(
        stats.node_name,
        start,
        start + (stats.all_end_rel_nanos or stats.all_end_rel_micros * 1000),
        op or stats.node_name,
        device,
        stats.origin,
        tuple(inputs.split(", ")) if inputs else (),
        tuple(_decode_outputs(stats)),
        sum(memory.total_bytes for memory in stats.memory),
        stats.region,
        stats.message,
        stats.reason,
    )


def _decode_outputs(stats: NodeExecStats) -> Iterable[SpanOutput]:
    for output in stats.output:
        description = output.tensor_description
        if description.dtype:
            yield SpanOutput(
                output.slot, decode_dtype(description.dtype), decode_shape(description.shape)
            )

"""The chain of work that decided how long a traced step took.

It is found backwards from the step's end. Whatever last finished on a task is what that task had
been held up by; if that was a Recv, the chain goes on from its Send. So it follows ops that merely
queued for one thread, as well as those that needed each other's results.
"""

from __future__ import annotations

import bisect
import enum
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tfmini_core.graph.devices import short_site_name, short_task_name
from tfmini_core.schema import Effect, Trait, find_schema
from tfmini_core.services.tracing import Span


class Activity(enum.StrEnum):
    COMPUTE = "compute"
    WAIT = "wait"  # for a queue or a dataset
    TRANSFER = "transfer"
    OVERHEAD = "overhead"  # tfmini's own work, before and between ops


class Segment(NamedTuple):
    activity: Activity
    task: str  # for a transfer, both ends
    start: int
    end: int
    span: Span | None = None

    @property
    def duration(self) -> int:
        return self.end - self.start


def activity_of(span: Span) -> Activity:
    if span.op in ("_Send", "_Recv"):
        return Activity.TRANSFER
    schema = find_schema(span.op)
    waits = schema.effect is Effect.BLOCKING or Trait.AWAITS_DATASET in schema.traits
    return Activity.WAIT if waits else Activity.COMPUTE


def critical_path(spans: Sequence[Span], start: int) -> list[Segment]:
    """Segments that follow on from each other, from `start` to the end of the last span."""
    sends = {span.message: span for span in spans if span.op == "_Send"}
    timed = sorted((span for span in spans if span.duration), key=lambda span: span.end)
    by_task: defaultdict[str, list[Span]] = defaultdict(list)
    for span in timed:
        by_task[short_task_name(span.device)].append(span)
    last = max(timed or spans, key=lambda span: span.end)
    task, now = short_task_name(last.device), last.end
    segments = []
    while index := bisect.bisect(by_task[task], now, key=lambda span: span.end):
        span = by_task[task][index - 1]
        segments.append(Segment(Activity.OVERHEAD, task, span.end, now))
        where, now = task, span.start
        if span.op == "_Recv" and (send := sends.get(span.message)):
            sender = short_task_name(send.device)
            where = f"{short_site_name(send.device)} → {short_site_name(span.device)}"
            # If the Send began before the Recv did, the sender was not what held this task up.
            if span.start < send.start < span.end:
                task, now = sender, send.start
        segments.append(Segment(activity_of(span), where, now, span.end, span))
    segments.append(Segment(Activity.OVERHEAD, task, start, now))
    return [segment for segment in reversed(segments) if segment.end > segment.start]

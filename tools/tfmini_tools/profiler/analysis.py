"""What one kind of step costs, averaged over its traces. Times are nanoseconds for each step."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from tfmini_core.graph.devices import short_task_name
from tfmini_core.proto.config_pb2 import StepStats
from tfmini_core.schema import Trait, find_schema
from tfmini_core.services.tracing import Span, decode_spans
from tfmini_tools.profiler.coverage import Coverage
from tfmini_tools.profiler.critical_path import Activity, Segment, activity_of, critical_path
from tfmini_tools.profiler.recording import StepKind

K = TypeVar("K", bound=Hashable)

_SCOPE_DEPTH = 2
_PAUSE_FACTOR = 4  # times the usual overhead of a step


class Sample(NamedTuple):
    """One traced step."""

    start: int
    spans: list[Span]
    path: list[Segment]

    @property
    def duration(self) -> int:
        return sum(each.duration for each in self.path)

    @property
    def overhead(self) -> int:
        return sum(each.duration for each in self.path if each.activity is Activity.OVERHEAD)


@dataclass
class Cost:
    time: float = 0
    allocated: float = 0
    compiled: float = 0  # how much of `time`


class TaskTime(NamedTuple):
    task: str
    computing: float
    waiting: float  # for other tasks or for input, with nothing to compute meanwhile
    critical: float  # how long the whole step waited for this task


class SegmentGroup(NamedTuple):
    """The key by which segments of the critical path are summed over steps."""

    activity: Activity
    task: str
    op: str = ""
    name: str = ""
    origin: str = ""


class Profile:
    def __init__(self, kind: StepKind) -> None:
        """The kind must have a trace with spans in it."""
        self.kind = kind
        traces = list(kind.traces)  # a queue runner's thread may still be adding to them
        self.samples = _steady_state([_sample(stats) for stats in traces if stats.dev_stats])
        self.duration = self._mean(sample.duration for sample in self.samples)
        self.typical = sorted(self.samples, key=lambda s: s.duration)[(len(self.samples) - 1) // 2]
        self.coverage = Coverage.of_steps([sample.spans for sample in self.samples])
        self.path: defaultdict[SegmentGroup, float] = defaultdict(float)
        for each in (each for sample in self.samples for each in sample.path):
            node = (each.span.op, each.span.name, each.span.origin) if each.span else ()
            self.path[SegmentGroup(each.activity, each.task, *node)] += self._mean([each.duration])

    @property
    def is_background(self) -> bool:
        """Whether it fills a queue, and so is meant to spend its time waiting for room."""
        return any(Trait.ENQUEUES in find_schema(span.op).traits for span in self.typical.spans)

    def costs(self, key: Callable[[Span], K]) -> list[tuple[K, Cost]]:
        """What was computed, by `key`, with the costliest first."""
        costs: defaultdict[K, Cost] = defaultdict(Cost)
        weight = 1 / len(self.samples)
        for span in (span for sample in self.samples for span in sample.spans):
            if activity_of(span) is Activity.COMPUTE and span.duration:
                cost = costs[key(span)]
                cost.time += span.duration * weight
                cost.compiled += span.duration * weight if span.region else 0
                cost.allocated += span.allocated * weight
        return sorted(costs.items(), key=lambda item: -item[1].time)

    def tasks(self) -> list[TaskTime]:
        """The task that holds the step up most comes first."""
        by_task: defaultdict[str, list[Span]] = defaultdict(list)
        for span in (span for sample in self.samples for span in sample.spans):
            by_task[short_task_name(span.device)].append(span)
        times = []
        for task, spans in by_task.items():
            working = [span for span in spans if activity_of(span) is Activity.COMPUTE]
            sending = [span for span in spans if span.op == "_Send"]
            waiting = _covered(spans) - _covered(working + sending)
            critical = sum(time for group, time in self.path.items() if group.task == task)
            computing = self._mean([_covered(working)])
            times.append(TaskTime(task, computing, self._mean([waiting]), critical))
        return sorted(times, key=lambda each: -each.critical)

    def _mean(self, amounts: Iterable[int]) -> float:
        return sum(amounts) / len(self.samples)


def scope_of(span: Span) -> str:
    return "/".join(span.name.split("/")[:-1][:_SCOPE_DEPTH])


def _sample(stats: StepStats) -> Sample:
    spans = decode_spans(stats)
    start = min(stats.received_nanos, *(span.start for span in spans))
    return Sample(start, spans, critical_path(spans, start))


def _steady_state(samples: list[Sample]) -> list[Sample]:
    """The samples after warm-up, without those in which tfmini paused to plan or compile.

    Warm-up ends at the first sample with the fewest NumPy nodes. Slow ops, late inputs and later
    fallbacks to NumPy are what the user wants to see, so a sample is dropped only for its overhead,
    and is compared only with samples that have as many NumPy nodes.
    """
    in_numpy = [
        len({span.name for span in sample.spans if span.reason and not span.region})
        for sample in samples
    ]
    warm = list(zip(samples, in_numpy))[in_numpy.index(min(in_numpy)) :]

    def usual_overhead(count: int) -> int:
        return statistics.median_low(sample.overhead for sample, other in warm if other == count)

    return [x for x, count in warm if x.overhead <= _PAUSE_FACTOR * usual_overhead(count)]


def _covered(spans: Sequence[Span]) -> int:
    """How long at least one of them was going on."""
    total = reached = 0
    for span in sorted(spans, key=lambda span: span.start):
        total += max(0, span.end - max(span.start, reached))
        reached = max(reached, span.end)
    return total

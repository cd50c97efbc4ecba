"""Times every step that any session runs, and traces a few, in memory that does not grow."""

from __future__ import annotations

import functools
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tfmini.sessions.session import Session, _RunRequest
from tfmini_core.proto.config_pb2 import RunMetadata, RunOptions, StepStats
from tfmini_core.services.interfaces import Signature

_KEPT_TRACES = 16
_MAX_POINTS = 1024
_MAX_KINDS = 256  # a program that builds new ops for every step has no end of them


class StepKind:
    """The steps that share their feeds and fetches. Times are in nanoseconds."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.count = self.total = 0
        self.between = 0  # what the program spent before each of these steps, but the first
        self.times: list[tuple[int, int]] = []  # some untraced steps' numbers and durations
        self.traces: deque[StepStats] = deque(maxlen=_KEPT_TRACES)
        self._stride = 1
        self._next_traced = 1

    def begin(self) -> bool:
        """Counts a step, and says whether to trace it. The gaps grow, so most steps are not."""
        self.count += 1
        if self.count < self._next_traced:
            return False
        self._next_traced = self.count + 2 + self.count // _KEPT_TRACES
        return True

    def note_time(self, number: int, duration: int) -> None:
        if not self.times or number >= self.times[-1][0] + self._stride:
            self.times.append((number, duration))
        if len(self.times) >= _MAX_POINTS:
            del self.times[1::2]
            self._stride *= 2

    @property
    def usual_time(self) -> float:
        """Of an untraced step, late in the run."""
        late = [duration for _, duration in self.times[len(self.times) // 2 :]]
        return statistics.median(late) if late else self.total / self.count


class Recording:
    def __init__(self) -> None:
        self.kinds: dict[Signature, StepKind] = {}
        self.overflow_steps = 0  # steps of kinds beyond the limit
        self.began = self.ended = time.monotonic_ns()
        self._lock = threading.Lock()
        self._thread = threading.local()

    def run(
        self,
        run: Callable[[RunOptions | None, RunMetadata | None], Any],
        signature: Signature,
        options: RunOptions | None,
        metadata: RunMetadata | None,
    ) -> Any:
        with self._lock:
            if signature not in self.kinds and len(self.kinds) < _MAX_KINDS:
                self.kinds[signature] = StepKind(signature)
            kind = self.kinds.get(signature)
            self.overflow_steps += kind is None
            is_traced, number = (kind.begin(), kind.count) if kind else (False, 0)
        if kind is None:
            return run(options, metadata)
        start = time.monotonic_ns()
        try:
            return _traced(run, kind, options, metadata) if is_traced else run(options, metadata)
        finally:
            end = time.monotonic_ns()
            with self._lock:
                kind.total += end - start
                kind.between += start - getattr(self._thread, "end", start) if number > 1 else 0
                if not is_traced:
                    kind.note_time(number, end - start)
            self._thread.end = time.monotonic_ns()


def _traced(
    run: Callable[[RunOptions, RunMetadata], Any],
    kind: StepKind,
    options: RunOptions | None,
    metadata: RunMetadata | None,
) -> Any:
    """The program still gets just the metadata that it asked for."""
    asked, tracing, report = options or RunOptions(), RunOptions(), RunMetadata()
    tracing.CopyFrom(asked)
    tracing.trace_level = RunOptions.FULL_TRACE
    result = run(tracing, report)
    kind.traces.append(report.step_stats)
    if metadata is not None:
        metadata.CopyFrom(report)
        if not asked.trace_level:
            metadata.ClearField("step_stats")
    return result


@contextmanager
def recording() -> Iterator[Recording]:
    """Replaces `Session._run` inside the block, so that outside it a step pays nothing."""
    plain, record = Session._run, Recording()

    def run(session: Session, request: _RunRequest, values: Any, *rest: Any) -> Any:
        return record.run(
            functools.partial(plain, session, request, values), request.signature, *rest
        )

    Session._run = run  # type: ignore[method-assign, assignment]
    try:
        yield record
    finally:
        Session._run = plain  # type: ignore[method-assign]
        record.ended = time.monotonic_ns()

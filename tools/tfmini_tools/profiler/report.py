"""A Recording as the data of its page."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfmini.framework.origins import source_lines
from tfmini.sessions.timeline import rows_for
from tfmini_core.graph.devices import short_site_name
from tfmini_core.services.tracing import Span
from tfmini_tools.pages import UPLOT, render_page, units
from tfmini_tools.profiler import coverage, findings
from tfmini_tools.profiler.analysis import Profile, Sample, scope_of
from tfmini_tools.profiler.critical_path import Activity, activity_of
from tfmini_tools.profiler.recording import Recording

_FILES = [
    Path(__file__).with_name(name)
    for name in ("report.html", "report.css", "lanes.js", "report.js")
]
_MAX_KINDS = 6
_MAX_ROWS = 100
_MAX_BARS = 20_000


def ranked_profiles(record: Recording) -> list[Profile]:
    """The kinds of step that took longest in all, the costliest first."""
    traced = [k for k in list(record.kinds.values()) if any(s.dev_stats for s in list(k.traces))]
    profiles = map(Profile, heapq.nlargest(2 * _MAX_KINDS, traced, key=lambda kind: kind.total))
    # What runs only once, such as an initializer, tells little about a longer run.
    ranked = sorted(profiles, key=lambda each: (each.is_background, each.kind.count == 1))
    return ranked[:_MAX_KINDS]


def render(script: str, record: Recording, profiles: list[Profile]) -> str:
    steps = record.overflow_steps + sum(kind.count for kind in list(record.kinds.values()))
    elapsed = units.duration(record.ended - record.began)
    data = {
        "script": f"{script}, {units.count(steps, 'step')} in {elapsed}",
        "kinds": list(map(_kind, profiles)),
    }
    return render_page(f"tfmini profile of {script}", [*UPLOT, *coverage.PAGE_FILES, *_FILES], data)


def _kind(profile: Profile) -> dict[str, Any]:
    def costs(key: Callable[[Span], str]) -> list[dict[str, Any]]:
        return [{"name": name, **vars(cost)} for name, cost in profile.costs(key)[:_MAX_ROWS]]

    by_line = costs(lambda span: span.origin)
    path = heapq.nlargest(_MAX_ROWS, profile.path.items(), key=lambda item: item[1])
    return {
        "name": findings.step_name(profile),
        "total": profile.kind.total,
        "headline": f"{profile.coverage.headline()} {findings.biggest_cost(profile)}",
        "coverage": profile.coverage.page_data(),
        "context": findings.context(profile),
        "duration": profile.duration,
        "times": profile.kind.times,
        "tasks": [each._asdict() for each in profile.tasks()],
        "path": [
            {**group._asdict(), "name": findings.node_name(group), "time": time}
            for group, time in path
        ],
        "costs": {
            "Op": costs(lambda span: span.op),
            "Scope": costs(lambda span: scope_of(span) or "(top level)"),
            "Line": by_line,
            "Node": costs(lambda span: span.name),
        },
        "sources": source_lines(row["name"] for row in by_line),
        "timeline": _timeline(profile.typical),
    }


def _timeline(sample: Sample) -> dict[str, Any]:
    """Each task and each GPU has rows for its work, and under them one for its waits."""
    timed = (span for span in sample.spans if span.duration)
    spans = heapq.nlargest(_MAX_BARS, timed, key=lambda span: span.duration)
    spans.sort(key=lambda span: span.start)
    critical = {segment.span for segment in sample.path}
    rows: dict[Span, int] = {}
    lanes, top = [], 0
    for task in sorted({short_site_name(span.device) for span in sample.spans}):
        own = [span for span in spans if short_site_name(span.device) == task]
        waits = [s for s in own if s.op == "_Recv" or activity_of(s) is Activity.WAIT]
        work = [s for s in own if s.op != "_Recv" and activity_of(s) is not Activity.WAIT]
        rows |= {span: top + row for span, row in zip(work, rows_for(work))}
        below = max((rows[span] for span in work), default=top) + 1
        rows |= dict.fromkeys(waits, below)
        lanes.append({"task": task, "top": top, "rows": below - top + bool(waits)})
        top = below + bool(waits)
    sends = {span.message: span for span in spans if span.op == "_Send"}
    t0 = sample.start
    return {
        "duration": max(sample.duration, 1),
        "lanes": lanes,
        "bars": [
            [rows[s], s.start - t0, s.end - t0, _style(s), s in critical, s.op, s.name, s.origin]
            for s in spans
        ],
        "arrows": [
            [rows[send], send.start - t0, rows[span], span.end - t0, span in critical]
            for span in spans
            if span.op == "_Recv" and (send := sends.get(span.message))
        ],
    }


def _style(span: Span) -> str:
    if span.op == "_Send":
        return "sending"
    if activity_of(span) is not Activity.COMPUTE:
        return "waiting"
    return "compiled" if span.region else "NumPy"

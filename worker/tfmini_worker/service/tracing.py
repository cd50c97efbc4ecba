"""Runs a task's part of a step that is traced."""

import itertools
from collections.abc import Sequence
from typing import Any

from tfmini_core.graph.ir import Graph
from tfmini_core.services.tracing import PART_START, Span, Trace
from tfmini_worker.compiler.tracing.lowering import why_not_lowered
from tfmini_worker.profiling.recorder import Recorder
from tfmini_worker.state.environment import Step
from tfmini_worker.tiering.tiers import Runner


def run_recorded(
    run: Runner, graph: Graph, trace: Trace, args: Sequence[Any], step: Step
) -> list[Any]:
    """Runs a task's part as usual, compiled or not, and adds its spans to `trace`."""
    step.recorder = recorder = Recorder()
    start = trace.now()
    results = run(args, step)
    first = [
        Span(PART_START, start, start, "NoOp", node.device) for node in itertools.islice(graph, 1)
    ]
    trace.defer(lambda: [*first, *recorder.described(graph, trace.epoch, why_not_lowered)])
    return results

"""What a watched step computed on this task, kept in the worker session until it is collected."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.graph.ir import Node, Ref
from tfmini_core.services import watching
from tfmini_core.services.watching import Observation, Source
from tfmini_worker.state.environment import Environment, Step

# Past these sizes a tensor's facts are still recorded, but not its value.
MAX_TENSOR_BYTES = 256 << 20
MAX_STEP_BYTES = 1 << 30


class WatchLog:
    """One step's observations, in the order in which they were made."""

    def __init__(self) -> None:
        self.observations: list[Observation] = []
        self._lock = threading.Lock()
        self._seen: set[tuple[Source, tuple[int, ...]]] = set()
        self._bytes = 0

    def given(self, node: Node, step: Step, source: Source, value: Array) -> None:
        """Records a tensor that `node` uses, unless it has been recorded already."""
        if (source, step.iteration) not in self._seen:
            self.add(node, step, source, value, None)

    def add(
        self, node: Node, step: Step, source: Source, value: Array, inputs: Sequence[Source] | None
    ) -> None:
        """`inputs` is None for a tensor that `node` did not compute."""
        nans, infs = watching.count_non_finite(value)
        with self._lock:
            # A copy, since feeds and received tensors are only lent, and variables change.
            is_kept = value.nbytes <= min(MAX_TENSOR_BYTES, MAX_STEP_BYTES - self._bytes)
            self._bytes += value.nbytes * is_kept
            self._seen.add((source, step.iteration))
            self.observations.append(
                Observation(
                    name=source.name,
                    version=source.version,
                    node=Ref.parse(source.name).node if inputs is None else node.name,
                    device=node.device,
                    iteration=step.iteration,
                    time=time.time(),
                    inputs=tuple(inputs or ()),
                    is_computed=inputs is not None,
                    dtype=watching.dtype_name(value),
                    shape=value.shape,
                    nans=nans,
                    infs=infs,
                    value=np.array(value) if is_kept else None,
                )
            )


class Channels:
    """A worker session's logs: for each channel, that of its latest step."""

    def __init__(self) -> None:
        self._logs: dict[int, WatchLog] = {}

    @classmethod
    def of(cls, env: Environment) -> Channels:
        return env.private.get("_watch", cls, cls)

    def log(self, channel: int, step: Step) -> WatchLog:
        log: WatchLog = step.state.get(WatchLog) or step.state.setdefault(WatchLog, WatchLog())
        self._logs[channel] = log
        return log

    def take(self, channel: int) -> list[Observation]:
        return self._logs.pop(channel, WatchLog()).observations

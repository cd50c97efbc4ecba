"""Runs a job to its end: tells the policy what happens, and does what it says."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from signal import Signals
from typing import Protocol, TypeAlias

from tfmini_tools.launcher.console import Console
from tfmini_tools.launcher.events import Action, Event, Exited, Log, Progress, SendSignal, Start
from tfmini_tools.launcher.job import TaskId, TrainingJob
from tfmini_tools.launcher.peers import Peers
from tfmini_tools.launcher.policy import Policy
from tfmini_tools.launcher.signals import describe_exit, handling_stop_signals

_TICK_SECONDS = 0.2

Events: TypeAlias = SimpleQueue[Event]


class Backend(Protocol):
    """Somewhere to run tasks. It puts their events in `events`, and one `Exited` for each start."""

    events: Events

    @property
    def tasks(self) -> Sequence[TaskId]:
        """Those of the job's tasks that are this launcher's to run."""

    def start(self, task: TaskId) -> None: ...

    def send_signal(self, task: TaskId, number: int) -> None: ...


class JobSupervisor:
    """A launcher that runs only one of the job's tasks has `peers`, which run the others."""

    def __init__(
        self, job: TrainingJob, backend: Backend, console: Console, peers: Peers | None = None
    ) -> None:
        tasks, is_replaced = (peers.tasks, peers.are_replaced) if peers else (backend.tasks, False)
        self.policy = Policy(job, tasks, backend.tasks, is_replaced)
        self._backend = backend
        self._console = console
        self._peers = peers

    def run(self) -> int:
        """Returns the status that the launcher should exit with."""
        with handling_stop_signals(self._backend.events.put):
            self._tick(timeout=0)
            while not self.policy.is_done:
                self._tick(_TICK_SECONDS)
        if (failure := self.policy.failure) is not None:
            cause = f"{failure.task} {describe_exit(failure.status)}, and {failure.reason}"
            self._console.say(f"the job has failed: {cause}", "error")
        return self.policy.exit_status

    def _tick(self, timeout: float) -> None:
        """Drains the event queue before the policy decides, so that it sees all that is known."""
        events, queue = [], self._backend.events
        with suppress(Empty):
            events.append(queue.get(timeout=timeout))
            events += [queue.get_nowait() for _ in range(queue.qsize())]
        # Signals first: a task that a job-wide signal has killed must not count as a crash.
        for event in sorted(events, key=lambda event: not isinstance(event, Signals)):
            if isinstance(event, Exited) and self._peers and not self.policy.is_ending:
                self.policy.observe(Progress(self._peers.global_step()), time.monotonic())
            self.policy.observe(event, time.monotonic())
        for action in self.policy.decide(time.monotonic()):
            self._do(action)
        if self._peers is not None:
            self._peers.publish(self.policy.report(self._peers.own))

    def _do(self, action: Action) -> None:
        match action:
            case Start(task):
                self._backend.start(task)
            case SendSignal(task, number):
                self._backend.send_signal(task, number)
            case Log(text, level):
                self._console.say(text, level)

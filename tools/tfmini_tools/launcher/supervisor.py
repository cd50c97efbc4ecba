"""Runs a job to its end: tells the policy what happens, and does what it says."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from signal import Signals
from typing import Protocol, TypeAlias

from tfmini_tools.launcher.events import Action, Ended, Event, Progress, Say, Signal, Start
from tfmini_tools.launcher.job import Job, TaskId
from tfmini_tools.launcher.output import Output
from tfmini_tools.launcher.peers import Peers
from tfmini_tools.launcher.policy import Policy
from tfmini_tools.launcher.signals import describe_exit, handling_stop_signals

_TICK_SECONDS = 0.2

Events: TypeAlias = SimpleQueue[Event]


class Site(Protocol):
    """Somewhere to run tasks. It puts their events in `events`, and one `Ended` for each start."""

    events: Events

    @property
    def tasks(self) -> Sequence[TaskId]:
        """Those of the job's tasks that are this launcher's to run."""

    def start(self, task: TaskId) -> None: ...

    def send_signal(self, task: TaskId, number: int) -> None: ...


class Supervisor:
    """A launcher that runs only one of the job's tasks has `peers`, which run the others."""

    def __init__(self, job: Job, site: Site, output: Output, peers: Peers | None = None) -> None:
        tasks, is_replaced = (peers.tasks, peers.are_replaced) if peers else (site.tasks, False)
        self.policy = Policy(job, tasks, site.tasks, is_replaced)
        self._site = site
        self._output = output
        self._peers = peers

    def run(self) -> int:
        """Returns the status that the launcher should exit with."""
        with handling_stop_signals(self._site.events.put):
            self._step(patience=0)
            while not self.policy.is_done:
                self._step(_TICK_SECONDS)
        if (failure := self.policy.failure) is not None:
            cause = f"{failure.task} {describe_exit(failure.status)}, and {failure.reason}"
            self._output.say(f"the job has failed: {cause}", "error")
        return self.policy.exit_status

    def _step(self, patience: float) -> None:
        """Takes in all that has happened, so that no decision rests on half of it."""
        events = []
        with suppress(Empty):
            events.append(self._site.events.get(timeout=patience))
            events += [self._site.events.get_nowait() for _ in range(self._site.events.qsize())]
        # A signal to every process may have ended a task before it reached us.
        for event in sorted(events, key=lambda event: not isinstance(event, Signals)):
            if isinstance(event, Ended) and self._peers and not self.policy.is_ending:
                self.policy.observe(Progress(self._peers.global_step()), time.monotonic())
            self.policy.observe(event, time.monotonic())
        for action in self.policy.decide(time.monotonic()):
            self._do(action)
        if self._peers is not None:
            self._peers.tell(self.policy.notice(self._peers.own))

    def _do(self, action: Action) -> None:
        match action:
            case Start(task):
                self._site.start(task)
            case Signal(task, number):
                self._site.send_signal(task, number)
            case Say(text, level):
                self._output.say(text, level)

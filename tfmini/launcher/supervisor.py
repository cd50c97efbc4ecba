"""Runs a job to its end: starts tasks, does what the policy says, and stops what is left."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Protocol, TypeAlias

from tfmini.launcher.job import Job, TaskId
from tfmini.launcher.output import Output
from tfmini.launcher.policy import Ended, Policy, shell_status
from tfmini.launcher.signals import describe_exit
from tfmini_core import interruptible

# How long a task has after SIGTERM or Ctrl-C, to save a checkpoint, say.
GRACE_SECONDS = 20.0
# How long the ps have, after a worker's failure, to show that they were its cause.
SETTLE_SECONDS = 1.0

Events: TypeAlias = SimpleQueue[Ended | signal.Signals]


class Site(Protocol):
    """Somewhere to run tasks. It puts one `Ended` in `events` for each `start`."""

    events: Events

    @property
    def tasks(self) -> Sequence[TaskId]:
        """Those of the job's tasks that are this launcher's to run."""

    def start(self, task: TaskId) -> None: ...

    def send_signal(self, task: TaskId, number: int) -> None: ...


class Supervisor:
    """`on_last_end` is told of each task that has ended by itself and is not restarted."""

    def __init__(
        self,
        job: Job,
        site: Site,
        output: Output,
        on_last_end: Callable[[Ended, Policy], None] = lambda *_: None,
    ) -> None:
        self.policy = Policy(job)
        self._job = job
        self._site = site
        self._output = output
        self._on_last_end = on_last_end
        self._running: set[TaskId] = set()
        self._interrupts: list[signal.Signals] = []

    def run(self) -> int:
        """Returns the status that the launcher should exit with."""
        with _signals_as_events(self._site.events):
            try:
                for task in self._site.tasks:
                    self._start(task)
                self._watch()
                return self._verdict()
            finally:
                self._stop_all()

    def _start(self, task: TaskId) -> None:
        self._site.start(task)
        self._running.add(task)

    def _watch(self) -> None:
        while not self.policy.is_over and not self._interrupts:
            if (ended := self._next(None)) is not None:
                self._handle(ended)
        deadline = time.monotonic() + SETTLE_SECONDS
        while self._ps_may_be_to_blame() and (ended := self._next(deadline)) is not None:
            self._handle(ended)

    def _ps_may_be_to_blame(self) -> bool:
        failure = self.policy.failure
        return failure is not None and not failure.task.is_ps and self._job.ps > 0

    def _handle(self, ended: Ended) -> None:
        task, again = ended.task, self.policy.restarts_after(ended)
        if again:
            count = f"{self.policy.restarts[task]} of {self._job.max_restarts}"
            self._output.say(f"{task} {describe_exit(ended.status)}; restart {count}", "warning")
            self._start(task)
            return
        if ended.final:  # its own launcher has dealt with it
            return
        self._on_last_end(ended, self.policy)
        if ended.status:
            self._output.say(f"{task} {describe_exit(ended.status)}", "error")
        else:
            left = len(self.policy.unfinished)
            self._output.say(f"{task} has finished; {left} of {self._job.workers} workers remain")

    def _verdict(self) -> int:
        if (failure := self.policy.failure) is not None:
            cause = f"{failure.task} {describe_exit(failure.status)}, and {failure.reason}"
            self._output.say(f"the job has failed: {cause}", "error")
            return shell_status(failure.status)
        if self._interrupts:
            self._output.say(f"stopping on {self._interrupts[0].name}; send it again to kill")
            return shell_status(-self._interrupts[0])
        return 0

    def _stop_all(self) -> None:
        """Workers go first, since one that saves as it stops still needs its ps."""
        first = self._interrupts[0] if self._interrupts else signal.SIGTERM
        self._interrupts.clear()
        self._stop({task for task in self._running if not task.is_ps}, first)
        self._stop(self._running.copy(), signal.SIGTERM)

    def _stop(self, tasks: set[TaskId], gently: signal.Signals) -> None:
        for number in (gently, signal.SIGKILL):
            for task in tasks & self._running:
                self._site.send_signal(task, number)
            deadline = time.monotonic() + GRACE_SECONDS
            while tasks & self._running and time.monotonic() < deadline:
                if self._interrupts and number == gently:
                    break
                self._next(deadline)
            for task in sorted(tasks & self._running):
                self._output.say(f"{task} has not stopped on {number.name}", "warning")

    def _next(self, deadline: float | None) -> Ended | None:
        """None where the deadline or a signal came first."""
        try:
            timeout = None if deadline is None else deadline - time.monotonic()
            event = interruptible.take(self._site.events, timeout)
        except Empty:
            return None
        if isinstance(event, signal.Signals):
            self._interrupts.append(event)
            return None
        self._running.discard(event.task)
        return event


@contextmanager
def _signals_as_events(events: Events) -> Iterator[None]:
    numbers = (signal.SIGINT, signal.SIGTERM)
    previous = [signal.signal(n, lambda n, _: events.put(signal.Signals(n))) for n in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, previous):
            signal.signal(number, handler)

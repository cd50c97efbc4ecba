"""The rest of a job, as seen by a launcher that runs one task of it, under Slurm or in a pod."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Self

from tfmini_core.cluster.addresses import Address
from tfmini_core.cluster.credentials import Credentials
from tfmini_core.cluster.spec import ClusterSpec
from tfmini_core.errors import OpError
from tfmini_core.system import threads
from tfmini_tools.launcher.console import Console
from tfmini_tools.launcher.events import Event, Exited, State, TaskReport
from tfmini_tools.launcher.job import TaskId, tasks_of
from tfmini_tools.launcher.noticeboard import Noticeboard, Posting

POLL_SECONDS = 0.25
REPOST_SECONDS = 2.0  # a report is also its launcher's heartbeat
LOST_SECONDS = 15.0

_ANSWER_SECONDS = 2.0
_TOPIC = "report"


class Peers:
    """While it is open, it posts this launcher's reports, and turns the others' into events.

    Without a noticeboard, it can only ask the ps for the global step. If launchers `are_replaced`,
    as pods are, one may be silent for any length of time. Otherwise a silent one counts as lost.
    """

    def __init__(
        self,
        own: TaskId,
        cluster: ClusterSpec,
        settings: Mapping[str, str],
        board: Noticeboard | None,
        events: SimpleQueue[Event],
        console: Console,
        are_replaced: bool,
    ) -> None:
        self.own = own
        self.tasks: Sequence[TaskId] = (
            [*dict.fromkeys([*tasks_of(cluster), own])] if board else [own]
        )
        self.are_replaced = are_replaced
        self.lost: set[TaskId] = set()
        self._cluster = cluster
        self._credentials = Credentials.from_environment({**os.environ, **settings})
        self._board = board
        self._events = events
        self._console = console
        self._report: TaskReport | None = None
        self._posted: TaskReport | None = None
        self._posted_at = 0.0
        self._seen: dict[TaskId, Posting] = {}
        self._silent_polls: Counter[TaskId] = Counter()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._exchange, args=[board], daemon=True)

    def __enter__(self) -> Self:
        if self._board is not None:
            self._take_over(self._board)
            self._read(self._board)
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        if self._board is not None:
            self._thread.join(LOST_SECONDS)

    def publish(self, report: TaskReport) -> None:
        self._report = report

    def global_step(self) -> int:
        """What the ps say now, or 0."""
        others = (task for task in tasks_of(self._cluster) if task.is_ps and task != self.own)
        answers = [threads.submit(self._ask_for_step, task) for task in others]
        return max((answer.result() or 0 for answer in answers), default=0)

    def _ask_for_step(self, task: TaskId) -> int | None:
        from tfmini_core.rpc.status import describe_task

        address = Address.parse(self._cluster.task_address(*task))
        try:
            return describe_task(address, _ANSWER_SECONDS, self._credentials).global_step
        except OpError:
            return None

    def _take_over(self, board: Noticeboard) -> None:
        """Resumes from the last report of the launcher that this one replaces.

        If that says RUNNING, the launcher was killed together with its task, as by the OOM killer.
        """
        if (posting := board.read(_TOPIC).get(self.own)) is not None:
            self._events.put(report := _report(self.own, posting))
            if report.state is State.RUNNING:
                self._events.put(Exited(self.own, -signal.SIGKILL))

    def _exchange(self, board: Noticeboard) -> None:
        is_last = False
        while not is_last:
            is_last = self._closed.wait(POLL_SECONDS)
            with suppress(OSError):  # a network file system may falter and come back
                self._post(board, is_last)
                self._read(board)
                if not (self.are_replaced or is_last):
                    self._detect_lost_peers()

    def _post(self, board: Noticeboard, is_last: bool) -> None:
        new, old = self._report, self._posted
        if new is None:
            return
        has_changed = old is None or _without_step(new) != _without_step(old)
        if has_changed or is_last or time.monotonic() >= self._posted_at + REPOST_SECONDS:
            board.post(_TOPIC, new.state, int(new.failure), new.restarts, new.global_step)
            self._posted, self._posted_at = new, time.monotonic()

    def _read(self, board: Noticeboard) -> None:
        for task, posting in board.read(_TOPIC).items():
            if task != self.own and posting != self._seen.get(task):
                self._seen[task], self._silent_polls[task] = posting, 0
                self._events.put(_report(task, posting))

    def _detect_lost_peers(self) -> None:
        """Silence is counted in polls, so the time that this job is suspended does not count."""
        for task in set(self.tasks) - self.lost - {self.own}:
            self._silent_polls[task] += 1
            if self._silent_polls[task] * POLL_SECONDS < LOST_SECONDS:
                continue
            self._silent_polls[task] = 0
            if self._ask_for_step(task) is not None:  # only its file system has stalled
                continue
            self.lost.add(task)
            if task not in self._seen or _report(task, self._seen[task]).state != State.FINISHED:
                self._console.say(f"the launcher of {task} has gone, or its node has", "error")
                self._events.put(TaskReport(task, State.STOPPED, -signal.SIGKILL))


def post_refusal(board: Noticeboard, status: int) -> None:
    """Ends the job for a launcher that cannot start its task, and so never has `Peers`."""
    board.read(_TOPIC)  # for the serial of a launcher that this one replaces
    board.post(_TOPIC, State.STOPPED, status, 0, 0)


def _report(task: TaskId, posting: Posting) -> TaskReport:
    state, *numbers = posting.values
    return TaskReport(task, State(state), *map(int, numbers))


def _without_step(report: TaskReport) -> tuple[State, int, int]:
    """All but the global step, which changes too often to be worth a posting."""
    return report.state, report.failure, report.restarts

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
from tfmini_tools.launcher.events import Ended, Event, Notice, State
from tfmini_tools.launcher.job import TaskId, tasks_of
from tfmini_tools.launcher.noticeboard import Noticeboard, Posting
from tfmini_tools.launcher.output import Output

POLL_SECONDS = 0.25
REPOST_SECONDS = 2.0  # a notice is also its launcher's heartbeat
LOST_SECONDS = 15.0

_ANSWER_SECONDS = 2.0
_TOPIC = "notice"


class Peers:
    """While it is open, it posts this launcher's notices, and turns the others' into events.

    Without a board it knows only what the ps answer. Launchers that `are_replaced` may be away for
    any length of time. Of the others, one that falls silent has gone for good.
    """

    def __init__(
        self,
        own: TaskId,
        cluster: ClusterSpec,
        settings: Mapping[str, str],
        board: Noticeboard | None,
        events: SimpleQueue[Event],
        output: Output,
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
        self._output = output
        self._notice: Notice | None = None
        self._posted: Notice | None = None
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

    def tell(self, notice: Notice) -> None:
        self._notice = notice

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
        """A launcher that was killed with its task, for want of memory say, left it as running."""
        if (posting := board.read(_TOPIC).get(self.own)) is not None:
            self._events.put(notice := _notice(self.own, posting))
            if notice.state is State.RUNNING:
                self._events.put(Ended(self.own, -signal.SIGKILL))

    def _exchange(self, board: Noticeboard) -> None:
        is_last = False
        while not is_last:
            is_last = self._closed.wait(POLL_SECONDS)
            with suppress(OSError):  # a network file system may falter and come back
                self._post(board, is_last)
                self._read(board)
                if not (self.are_replaced or is_last):
                    self._look_for_the_lost()

    def _post(self, board: Noticeboard, is_last: bool) -> None:
        new, old = self._notice, self._posted
        if new is None:
            return
        is_news = old is None or _gist(new) != _gist(old)
        if is_news or is_last or time.monotonic() >= self._posted_at + REPOST_SECONDS:
            board.post(_TOPIC, new.state, int(new.failure), new.restarts, new.global_step)
            self._posted, self._posted_at = new, time.monotonic()

    def _read(self, board: Noticeboard) -> None:
        for task, posting in board.read(_TOPIC).items():
            if task != self.own and posting != self._seen.get(task):
                self._seen[task], self._silent_polls[task] = posting, 0
                self._events.put(_notice(task, posting))

    def _look_for_the_lost(self) -> None:
        """Silence is counted in polls, so the time that this job is suspended does not count."""
        for task in set(self.tasks) - self.lost - {self.own}:
            self._silent_polls[task] += 1
            if self._silent_polls[task] * POLL_SECONDS < LOST_SECONDS:
                continue
            self._silent_polls[task] = 0
            if self._ask_for_step(task) is not None:  # only its file system has stalled
                continue
            self.lost.add(task)
            if task not in self._seen or _notice(task, self._seen[task]).state != State.FINISHED:
                self._output.say(f"the launcher of {task} has gone, or its node has", "error")
                self._events.put(Notice(task, State.STOPPED, -signal.SIGKILL))


def post_refusal(board: Noticeboard, status: int) -> None:
    """Ends the job for a launcher that cannot start its task, and so never has `Peers`."""
    board.read(_TOPIC)  # for the serial of a launcher that this one replaces
    board.post(_TOPIC, State.STOPPED, status, 0, 0)


def _notice(task: TaskId, posting: Posting) -> Notice:
    state, *numbers = posting.values
    return Notice(task, State(state), *map(int, numbers))


def _gist(notice: Notice) -> tuple[State, int, int]:
    """All but the global step, which changes too often to be worth a posting."""
    return notice.state, notice.failure, notice.restarts

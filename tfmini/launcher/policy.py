"""Decides what follows when a task ends: a restart, the job's success, or its failure. No I/O."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from tfmini.launcher.job import CHIEF, Job, TaskId

# A task that ran this long before it crashed had got over whatever made it crash before.
RECOVERED_SECONDS = 60.0


class Ended(NamedTuple):
    task: TaskId
    status: int  # negative for a signal
    seconds: float = 0.0  # that it ran
    final: bool = False  # another launcher runs this task, and will not restart it


class Failure(NamedTuple):
    task: TaskId
    status: int
    reason: str  # why there is no restart


class Policy:
    def __init__(self, job: Job) -> None:
        self.restarts: Counter[TaskId] = Counter()
        self.unfinished = [task for task in job.tasks if not task.is_ps]
        self.failure: Failure | None = None
        self._limit = job.max_restarts
        self._first_status: dict[TaskId, int] = {}  # of each task's latest run of crashes

    @property
    def is_over(self) -> bool:
        return self.failure is not None or not self.unfinished

    def restarts_after(self, ended: Ended) -> bool:
        """Takes note of a task's end, and says whether to start it again."""
        task = ended.task
        if ended.status == 0:
            if task in self.unfinished:
                self.unfinished.remove(task)
            return False
        if ended.seconds >= RECOVERED_SECONDS or task not in self._first_status:
            self._first_status[task] = ended.status
        reason = self._reason_to_give_up(ended)
        if reason is None and self.failure is None:
            self.restarts[task] += 1
            return True
        # A dying ps takes workers with it, and they may well be gone first. The reverse is not so.
        if self.failure is None or (reason and task.is_ps and not self.failure.task.is_ps):
            self.failure = Failure(task, self._first_status[task], reason or "")
        return False

    def _reason_to_give_up(self, ended: Ended) -> str | None:
        if ended.final:
            return "is not coming back"
        if self.restarts[ended.task] >= self._limit:
            return f"has no restart left (--max-restarts is {self._limit})"
        if ended.task.is_ps and CHIEF not in self.unfinished:
            return f"cannot get its variables back, as {CHIEF} has finished"
        return None


def shell_status(status: int) -> int:
    """A process's status as a shell reports it."""
    return 128 - status if status < 0 else status

"""A running job of `task.py` processes: the faults that it can be given, and its event log."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self, TypeVar

import tfmini as tf
from benchmarks.chaos.invariants import ATTEMPTS_PER_WORKER, MODES, PS_TASKS, Event, find_violation
from tfmini_tools.launcher.local_cluster import LocalCluster
from tfmini_tools.launcher.signals import describe_exit

T = TypeVar("T")
Task = tuple[str, int]

CHIEF = ("worker", 0)
HANG_SECONDS = 90
_UNREPORTED_ATTEMPTS = 500  # more than a worker can make, and fail, after its last reported step


class InvariantViolation(Exception):
    """The job hung, lost or doubled an update, damaged a checkpoint, or left a process behind."""


class Job:
    def __init__(self, mode: str, folder: Path) -> None:
        self._mode_name, self.mode = mode, MODES[mode]
        self._folder = folder
        self._cluster = LocalCluster({"ps": PS_TASKS, "worker": self.mode.workers})
        self.tasks = self._cluster.tasks
        self._running = self._cluster.processes
        self._first_attempts: dict[Task, int] = {}
        self._groups: list[int] = []
        self._events: list[Event] = []
        folder.mkdir(parents=True)
        (folder / "cluster.json").write_text(json.dumps(self._cluster.spec.as_dict()))
        self._event_file = (folder / "events").open("ab+")

    def __enter__(self) -> Self:
        for task in self.tasks:
            self.start(task)
        return self

    def __exit__(self, *_: object) -> None:
        self._cluster.close()
        self._event_file.close()

    def start(self, task: Task) -> None:
        job, index = task
        used = [event["attempt"] for event in self.events("step", task=task)]
        last = max([self._first_attempts.get(task, index * ATTEMPTS_PER_WORKER), *used])
        first_attempt = self._first_attempts[task] = last + _UNREPORTED_ATTEMPTS
        arguments = [self._folder, self._mode_name, job, index, first_attempt]
        with (self._folder / f"{job}{index}.log").open("ab") as log:
            self._running[task] = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.chaos.task", *map(str, arguments)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._groups.append(self._running[task].pid)

    def kill(self, task: Task) -> None:
        with self._running.pop(task) as process:
            process.kill()

    @contextlib.contextmanager
    def frozen(self, task: Task) -> Iterator[None]:
        self._running[task].send_signal(signal.SIGSTOP)
        yield
        self._running[task].send_signal(signal.SIGCONT)

    def command(self, task: Task, word: str) -> None:
        pipe = self._running[task].stdin
        assert pipe is not None
        pipe.write(f"{word}\n".encode())

    def events(
        self, kind: str | None = None, since: float = 0, task: Task | None = None
    ) -> list[Event]:
        while (line := self._event_file.readline()).endswith(b"\n"):
            self._events.append(json.loads(line))
        self._event_file.seek(-len(line), os.SEEK_CUR)
        name = task and f"{task[0]}{task[1]}"
        return [
            event
            for event in self._events
            if event["time"] >= since
            and kind in (None, event["kind"])
            and name in (None, event["task"])
        ]

    def wait_for(self, what: str, found: Callable[[], T], pause: float = 0.02) -> T:
        deadline = time.monotonic() + HANG_SECONDS
        while not (result := found()):
            for (job, index), process in self._running.items():
                if (status := process.poll()) is not None:
                    raise InvariantViolation(f"{job} {index} {describe_exit(status)} by itself")
            if time.monotonic() > deadline:
                raise InvariantViolation(f"a hang: {HANG_SECONDS} s went by without {what}")
            time.sleep(pause)
        return result

    def wait_for_training(self, steps: int = 3) -> None:
        """Until every worker has done that many more steps."""
        now, workers = time.monotonic(), [task for task in self.tasks if task[0] == "worker"]
        self.wait_for(
            "steps by every worker",
            lambda: all(len(self.events("step", now, task)) >= steps for task in workers),
        )

    def check(self) -> None:
        """The checkpoint that is named the latest must be readable, and right."""
        for tries_left in reversed(range(3)):  # the chief may replace it while it is being read
            state = tf.train.get_checkpoint_state(self._folder / "checkpoints")
            if state is None:
                raise InvariantViolation("there is no checkpoint")
            path = state.model_checkpoint_path
            try:
                reader = tf.train.load_checkpoint(path)
                values = {
                    name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()
                }
                break
            except tf.OpError as error:
                if not tries_left:
                    raise InvariantViolation(
                        f"the latest checkpoint is unreadable: {error}"
                    ) from error
        if violation := find_violation(self.mode, values.__getitem__, self.events()):
            raise InvariantViolation(f"{violation} ({path})")

    def finish(self) -> None:
        """Ends the job as a user would. Synchronous workers must follow the chief out unasked."""
        for task in sorted(self.tasks, key=lambda task: task[0] == "ps"):
            if task == CHIEF or task[0] == "ps" or not self.mode.aggregate:
                self.command(task, "stop")
            try:
                status = self._running[task].wait(HANG_SECONDS)
            except subprocess.TimeoutExpired:
                raise InvariantViolation(f"a hang: {task} did not exit") from None
            if status:
                raise InvariantViolation(f"{task} {describe_exit(status)} at the end")
        self.check()
        for group in self._groups:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(group, 0)
                raise InvariantViolation(f"a process of the group {group} is left behind")

"""The Ray actor that holds one task's cores and port on a node, and runs its process there.

The actor dies with the launcher that owns it, and the task's process with the actor.
"""

from __future__ import annotations

import os
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TypeAlias

from tfmini.launcher.job import Job, TaskId
from tfmini.launcher.ports import Ports
from tfmini.launcher.process import Stream, TaskProcess
from tfmini_core import moves
from tfmini_core.addresses import Address
from tfmini_core.cluster import ClusterSpec

# A line of output, or the status with which the process has ended.
News: TypeAlias = tuple[Stream, str] | int

NEWS_SECONDS = 1.0


class TaskHost:
    """Its methods are called from several threads, since `news` blocks."""

    def __init__(self) -> None:
        from ray.util import get_node_ip_address

        self._ports = Ports()
        self._address = self._ports.reserve(get_node_ip_address())
        self._scratch = tempfile.TemporaryDirectory(prefix="tfmini-task-")
        self._address_file = Path(self._scratch.name, "cluster.json")
        self._lock = threading.Lock()
        self._version = 0
        self._news: SimpleQueue[News] = SimpleQueue()
        self._process: TaskProcess | None = None

    def address(self) -> Address:
        return self._address

    def announce(self, version: int, cluster: ClusterSpec) -> None:
        with self._lock:
            if version > self._version:  # Ray keeps no order among an actor's threads
                self._version = version
                moves.announce(self._address_file, cluster)

    def start(
        self, job: Job, task: TaskId, cluster: ClusterSpec, settings: dict[str, str], directory: str
    ) -> None:
        if not os.path.exists(script := os.path.join(directory, job.script)):
            cause = f"{self._address.host} has no {script}; put it where every node finds it"
            self._news.put(("stderr", cause))
            self._news.put(2)
            return
        own = job.environment(task, cluster, 1, job.tasks.index(task))
        self._process = TaskProcess(
            job.command(task, cluster),
            {**settings, **own, moves.VARIABLE: str(self._address_file)},
            lambda stream, text: self._news.put((stream, text)),
            self._news.put,
            directory,
        )

    def news(self) -> list[News]:
        """All that has happened since the last call, after a short wait if nothing has."""
        found = []
        with suppress(Empty):
            found.append(self._news.get(timeout=NEWS_SECONDS))
            found += [self._news.get_nowait() for _ in range(self._news.qsize())]
        return found

    def send_signal(self, number: int) -> None:
        if self._process is not None:
            self._process.send_signal(number)

    def close(self) -> None:
        self._scratch.cleanup()

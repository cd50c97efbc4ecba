"""How launchers on different machines tell each other things: through a directory that they share.

A posting is an empty file, and its name holds what it says. One listing then reads the whole board,
and a network file system has no contents to serve stale.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tfmini_tools.launcher.job import TaskId


class Posting(NamedTuple):
    serial: int  # which grows each time that its task posts on the topic
    values: list[str]


class Noticeboard:
    """Holds each task's latest posting on each topic. Any method may raise OSError."""

    def __init__(self, directory: Path, own: TaskId) -> None:
        self.directory = directory
        self._own = own
        self._latest: dict[str, dict[TaskId, Posting]] = {}

    def post(self, topic: str, *values: object) -> None:
        postings = self._latest.setdefault(topic, {})
        old = postings.get(self._own)
        new = Posting(old.serial + 1 if old else 0, [*map(str, values)])
        self._path(topic, new).touch()
        postings[self._own] = new
        if old is not None:
            self._path(topic, old).unlink(missing_ok=True)

    def read(self, topic: str) -> dict[TaskId, Posting]:
        """A listing may miss a posting that is being replaced, so earlier ones are remembered."""
        postings = self._latest.setdefault(topic, {})
        for name in os.listdir(self.directory):
            with suppress(ValueError):  # a file that is no posting
                found, job, number, serial, *values = name.split(",")
                if found == topic:
                    task, posting = TaskId(job, int(number)), Posting(int(serial), values)
                    postings[task] = max(postings.get(task, posting), posting)
        return postings.copy()

    def _path(self, topic: str, posting: Posting) -> Path:
        words = (topic, *self._own, posting.serial, *posting.values)
        return self.directory / ",".join(map(str, words))

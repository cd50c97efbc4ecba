"""A task's process, which with all its descendants ends when its launcher does, however that is."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Literal, TypeAlias

Stream: TypeAlias = Literal["stdout", "stderr"]

LONGEST_LINE = 1 << 16
DRAIN_SECONDS = 2.0

# The guard leads the task's process group and reads a pipe that only the launcher holds open. The
# kernel closes that pipe even when the launcher is killed, and the guard then kills the group.
_GUARD = "trap '' HUP INT TERM; read _; kill -s KILL 0"
_LINE_END = re.compile(rb"\r?\n|\r(?=[^\n])")  # a progress bar ends its lines with \r alone


class TaskProcess:
    """Calls `on_line` for each line of output and then `on_exit`, from threads of its own."""

    def __init__(
        self,
        command: Sequence[str],
        settings: Mapping[str, str],
        on_line: Callable[[Stream, str], object],
        on_exit: Callable[[int], object],
        directory: str | None = None,
    ) -> None:
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        try:
            with _stop_signals_unblocked():
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    cwd=directory,
                    env={**os.environ, **settings},
                    process_group=self._guard.pid,
                )
        except BaseException:
            self._guard.communicate()
            raise
        self.pid = self._process.pid
        self._on_line = on_line
        self._readers = [
            _start(self._read, "stdout", self._process.stdout),
            _start(self._read, "stderr", self._process.stderr),
        ]
        _start(self._wait, on_exit)

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)
        self._process.send_signal(signal.SIGCONT)  # a frozen task would never act on it

    def _wait(self, on_exit: Callable[[int], object]) -> None:
        status = self._process.wait()
        # The guard is not reaped until after this, so the group's id cannot have gone to another.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, signal.SIGKILL)
        self._guard.communicate()
        for reader in self._readers:
            reader.join(DRAIN_SECONDS)  # a child that left the group may hold the pipe for ever
        on_exit(status)

    def _read(self, stream: Stream, pipe: IO[bytes]) -> None:
        rest = b""
        with pipe:
            while data := os.read(pipe.fileno(), LONGEST_LINE):
                *lines, rest = _LINE_END.split(rest + data)
                if len(rest) >= LONGEST_LINE:
                    lines, rest = [*lines, rest], b""
                for line in lines:
                    self._on_line(stream, line.decode(errors="replace"))
        if rest:
            self._on_line(stream, rest.decode(errors="replace").removesuffix("\r"))


@contextlib.contextmanager
def _stop_signals_unblocked() -> Iterator[None]:
    """A child inherits this thread's mask, and Ray blocks SIGINT in all that it starts."""
    before = signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, name="tfmini-launch", daemon=True)
    thread.start()
    return thread

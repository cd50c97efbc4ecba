"""A task's process. It and its descendants end with their launcher, even if that is killed."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import socket
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Literal, TypeAlias

from tfmini_core.cluster import lifeline
from tfmini_tools.launcher.events import Exited, GotSigterm, Heartbeat, HeartbeatMissed, TaskEvent
from tfmini_tools.launcher.job import TaskId

Stream: TypeAlias = Literal["stdout", "stderr"]

LONGEST_LINE = 1 << 16
DRAIN_SECONDS = 2.0
LISTEN_SECONDS = 1.0

# The guard leads the task's process group and reads a pipe that only the launcher holds open. The
# kernel closes that pipe even when the launcher is killed, and the guard then kills the group.
_GUARD = "trap '' HUP INT TERM; read _; kill -s KILL 0"
_LINE_END = re.compile(rb"\r?\n|\r(?=[^\n])")  # a progress bar ends its lines with \r alone


class TaskProcess:
    """Calls `on_line` and `on_event` from threads of its own. The last event is `Exited`."""

    def __init__(
        self,
        task: TaskId,
        command: Sequence[str],
        settings: Mapping[str, str],
        on_line: Callable[[Stream, str], object],
        on_event: Callable[[TaskEvent], object],
        directory: str | None = None,
    ) -> None:
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._lifeline, tasks_end = socket.socketpair()
        try:
            with tasks_end, _stop_signals_unblocked():
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    cwd=directory,
                    env={**os.environ, **settings, lifeline.VARIABLE: str(tasks_end.fileno())},
                    pass_fds=[tasks_end.fileno()],
                    process_group=self._guard.pid,
                )
        except BaseException:
            self._lifeline.close()
            self._guard.communicate()
            raise
        self.pid = self._process.pid
        self._task = task
        self._on_line = on_line
        self._on_event = on_event
        self._readers = [
            _start(self._read, "stdout", self._process.stdout),
            _start(self._read, "stderr", self._process.stderr),
            _start(self._listen),
        ]
        _start(self._wait)

    def send_signal(self, number: int) -> None:
        with contextlib.suppress(OSError):  # it has ended
            self._lifeline.shutdown(socket.SHUT_WR)  # lets a ps act on SIGTERM
        self._process.send_signal(number)
        self._process.send_signal(signal.SIGCONT)  # a frozen task would never act on it

    def _wait(self) -> None:
        status = self._process.wait()
        # The guard is not reaped until after this, so the group's id cannot have gone to another.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, signal.SIGKILL)
        self._guard.communicate()
        for reader in self._readers:
            reader.join(DRAIN_SECONDS)  # a child that left the group may hold the pipe for ever
        self._on_event(Exited(self._task, status))

    def _listen(self) -> None:
        """Silence is counted in timeouts, so the time that we are suspended too does not count."""
        last_beat, silence, rest = None, 0.0, b""
        self._lifeline.settimeout(LISTEN_SECONDS)
        with self._lifeline:
            while True:
                try:
                    data = self._lifeline.recv(LONGEST_LINE)
                except TimeoutError:
                    silence += LISTEN_SECONDS
                    if last_beat is not None:
                        self._on_event(HeartbeatMissed(self._task, silence))
                    continue
                if not data:
                    return
                silence, (*lines, rest) = 0.0, (rest + data).split(b"\n")
                for line in lines:
                    if line == lifeline.TERMINATED:
                        self._on_event(GotSigterm(self._task))
                    elif line == lifeline.SERVER_STOPPED:
                        last_beat = None
                    elif line != last_beat:
                        last_beat = line
                        self._on_event(Heartbeat(self._task, lifeline.ServerStatus.decode(line)))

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

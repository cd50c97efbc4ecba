"""A task's end of the socket that joins it to its launcher.

The task sends a heartbeat for as long as its server is up, and reports a SIGTERM that it handles.
The launcher sends nothing: it shuts its side when a ps may stop. Without a launcher, all of this
does nothing.
"""

from __future__ import annotations

import json
import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

VARIABLE = "TFMINI_LIFELINE"  # the socket's descriptor
BEAT_SECONDS = 0.25

TERMINATED = b"terminated"
SERVER_STOPPED = b"server stopped"

_launcher: socket.socket | None = None


class Vitals(NamedTuple):
    """What a heartbeat says of the server."""

    global_step: int = 0  # if this task holds it
    has_variables: bool = False
    has_master: bool = False  # another task that runs steps here is still connected

    def encode(self) -> bytes:
        return json.dumps(self).encode()

    @classmethod
    def decode(cls, line: bytes) -> Vitals:
        return cls(*json.loads(line))


def connect() -> bool:
    """Takes up the socket, and says whether there is one. No child of this process gets it."""
    global _launcher
    if descriptor := os.environ.pop(VARIABLE, None):
        _launcher = socket.socket(fileno=int(descriptor))
        _launcher.set_inheritable(False)
        os.register_at_fork(after_in_child=_disconnect)
    return is_connected()


def is_connected() -> bool:
    return _launcher is not None


def send(line: bytes) -> None:
    if _launcher is not None:
        with suppress(OSError):  # the launcher has gone, and this process is about to be killed
            _launcher.sendall(line + b"\n")


def wait_for_release() -> None:
    if _launcher is not None:
        with suppress(OSError):
            _launcher.recv(1)


def start_heartbeat(vitals: Callable[[], tuple[int, bool, bool]], stopped: threading.Event) -> None:
    """The first beat is sent before this returns, so a task cannot freeze unknown to be up."""

    def beat() -> None:
        while not stopped.wait(BEAT_SECONDS):
            send(Vitals(*vitals()).encode())
        send(SERVER_STOPPED)

    if is_connected():
        send(Vitals().encode())
        threading.Thread(target=beat, name="tfmini-heartbeat", daemon=True).start()


def _disconnect() -> None:
    global _launcher
    if _launcher is not None:
        _launcher.close()
    _launcher = None

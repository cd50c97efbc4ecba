"""What several commands need: addresses as arguments, and stopping on a signal."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from queue import Empty, SimpleQueue

import click

from tfmini_core.addresses import Address

ADDRESS = click.types.FuncParamType(Address.parse)
ADDRESS.name = "host:port"  # what --help calls it


class StopRequest:
    """An event for one waiter. A signal handler may set it, which could deadlock an Event."""

    def __init__(self) -> None:
        self._requests: SimpleQueue[None] = SimpleQueue()

    def set(self) -> None:
        self._requests.put(None)

    def wait(self, timeout: float | None = None) -> bool:
        try:
            self._requests.put(self._requests.get(timeout=timeout))
        except Empty:
            return False
        return True


@contextmanager
def stop_signals() -> Iterator[StopRequest]:
    """Turns SIGTERM and Ctrl-C into a request to stop."""
    request = StopRequest()
    numbers = (signal.SIGTERM, signal.SIGINT)
    previous = [signal.signal(number, lambda *_: request.set()) for number in numbers]
    try:
        yield request
    finally:
        for number, handler in zip(numbers, previous):
            signal.signal(number, handler)

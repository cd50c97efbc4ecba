"""How a process is ended, and how its end is reported."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn


@contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    """Makes SIGTERM act as Ctrl-C does, so that either one unwinds the command."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def handling_stop_signals(handle: Callable[[signal.Signals], object]) -> Iterator[None]:
    """Ctrl-C, SIGTERM and a closed terminal each ask for a stop, but the last not under `nohup`."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    previous = [signal.signal(n, lambda n, _: handle(signal.Signals(n))) for n in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, previous):
            signal.signal(number, handler)


def exit_on_signal(number: signal.Signals) -> NoReturn:
    """A handler for a launcher that has no task to stop yet."""
    sys.exit(shell_status(-number))


def shell_status(status: int) -> int:
    """A process's status as a shell reports it."""
    return 128 - status if status < 0 else status


def describe_exit(status: int) -> str:
    if status < 0:
        names = {number.value: number.name for number in signal.Signals}
        return f"was killed by {names.get(-status, f'signal {-status}')}"
    return f"exited with status {status}"

"""Saves a checkpoint and exits on SIGTERM, unless the program has a handler of its own.

The process exits without unwinding, because code after a training loop, even in a `finally` block,
assumes that training is over: it exports the model, or tells the other replicas to stop.
"""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import sys
import threading
import time
import weakref
from typing import NoReturn, Protocol

STEP_GRACE_SECONDS = 5.0
EXIT_STATUS = 128 + signal.SIGTERM

_POLL_SECONDS = 0.01

_log = logging.getLogger("tfmini")


class Preemptible(Protocol):
    def _save_before_exit(self) -> None:
        """Called on a new thread, once the running steps have ended or the grace period has."""


class _CriticalSection:
    """A `with` block, such as a step or a save, that the SIGTERM handler waits for.

    After the signal, a thread that enters or leaves its outermost block sleeps until the process
    exits. So no new step starts, and no code after the training loop runs.
    """

    def __init__(self) -> None:
        self.is_stopping = False
        self.threads: list[int] = []  # one entry for each block that is open

    def __enter__(self) -> None:
        thread = threading.get_ident()
        self.threads.append(thread)  # before the check, so that the handler cannot miss this block
        if self.is_stopping and self.threads.count(thread) == 1:
            self.__exit__()

    def __exit__(self, *_: object) -> None:
        thread = threading.get_ident()
        self.threads.remove(thread)
        while self.is_stopping and thread not in self.threads:
            time.sleep(STEP_GRACE_SECONDS)

    def wait(self, seconds: float) -> None:
        """Waits at most `seconds` for the other threads to leave their blocks."""
        deadline = time.monotonic() + seconds
        while set(self.threads) - {threading.get_ident()} and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)


critical_section = _CriticalSection()
_protected: weakref.WeakSet[Preemptible] = weakref.WeakSet()


def protect(loop: Preemptible) -> None:
    _protected.add(loop)
    _replace_handler(signal.SIG_DFL, _on_sigterm)


def release(loop: Preemptible) -> None:
    with critical_section:  # after SIGTERM this blocks, so the handler still finds `loop`
        _protected.discard(loop)
        if not _protected:
            _replace_handler(_on_sigterm, signal.SIG_DFL)


def _replace_handler(old: signal._HANDLER, new: signal._HANDLER) -> None:
    may_set = threading.current_thread() is threading.main_thread()  # as `signal` requires
    if may_set and signal.getsignal(signal.SIGTERM) is old:
        signal.signal(signal.SIGTERM, new)


def _on_sigterm(*_: object) -> None:
    # The main thread may be anywhere, with a variable half updated, so it cannot do the saving.
    if not critical_section.is_stopping:  # a scheduler and a launcher may each send one
        critical_section.is_stopping = True
        loops = list(_protected)
        threading.Thread(target=_save_and_exit, args=[loops], name="tfmini-sigterm").start()


def _save_and_exit(loops: list[Preemptible]) -> NoReturn:
    try:
        # Count as inside a block, or a save listener that opens a session would sleep for ever.
        critical_section.threads.append(threading.get_ident())
        _log.warning("Stopping on SIGTERM")
        critical_section.wait(STEP_GRACE_SECONDS)
        for loop in loops:
            try:
                loop._save_before_exit()
            except Exception as error:
                _log.error("Could not save before the exit: %s", error)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
    finally:
        os._exit(EXIT_STATUS)


def _forget_in_child() -> None:
    """`multiprocessing` ends its workers with SIGTERM, and they have no training to save."""
    critical_section.is_stopping = False
    _protected.clear()
    if signal.getsignal(signal.SIGTERM) is _on_sigterm:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


os.register_at_fork(after_in_child=_forget_in_child)

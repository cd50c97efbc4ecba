"""What SIGTERM does to a training process that has no handler of its own: it saves, and dies.

The process leaves without unwinding. Code after a training loop, in a `finally` block too, takes
it that training is over: it exports the model, or tells the other replicas to stop.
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


class Trainer(Protocol):
    def _save_before_exit(self) -> None:
        """Called on a thread of its own, once the steps have ended or have had their time."""


class _Steps:
    """`with steps:` is work that SIGTERM waits for. After it, no thread gets into or out of one."""

    def __init__(self) -> None:
        self.is_stopping = False
        self.threads: list[int] = []  # one entry for each block that is open

    def __enter__(self) -> None:
        thread = threading.get_ident()
        self.threads.append(thread)  # before the look, so that the exit cannot miss this block
        if self.is_stopping and self.threads.count(thread) == 1:
            self.__exit__()

    def __exit__(self, *_: object) -> None:
        thread = threading.get_ident()
        self.threads.remove(thread)
        while self.is_stopping and thread not in self.threads:
            time.sleep(STEP_GRACE_SECONDS)

    def wait(self, seconds: float) -> None:
        """Until the other threads have left their blocks, or for `seconds`."""
        deadline = time.monotonic() + seconds
        while set(self.threads) - {threading.get_ident()} and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)


steps = _Steps()
_trainers: weakref.WeakSet[Trainer] = weakref.WeakSet()


def protect(trainer: Trainer) -> None:
    _trainers.add(trainer)
    _replace_handler(signal.SIG_DFL, _on_sigterm)


def release(trainer: Trainer) -> None:
    with steps:  # which never returns if the signal has come
        _trainers.discard(trainer)
        if not _trainers:
            _replace_handler(_on_sigterm, signal.SIG_DFL)


def _replace_handler(old: signal._HANDLER, new: signal._HANDLER) -> None:
    may_set = threading.current_thread() is threading.main_thread()  # Python lets no other
    if may_set and signal.getsignal(signal.SIGTERM) is old:
        signal.signal(signal.SIGTERM, new)


def _on_sigterm(*_: object) -> None:
    # The main thread may be anywhere, with a variable half updated, so it cannot do the saving.
    if not steps.is_stopping:  # a scheduler and a launcher may each send one
        steps.is_stopping = True
        trainers = list(_trainers)
        threading.Thread(target=_save_and_exit, args=[trainers], name="tfmini-sigterm").start()


def _save_and_exit(trainers: list[Trainer]) -> NoReturn:
    try:
        steps.threads.append(threading.get_ident())  # a save's listener may open a session
        _log.warning("Stopping on SIGTERM")
        steps.wait(STEP_GRACE_SECONDS)
        for trainer in trainers:
            try:
                trainer._save_before_exit()
            except Exception as error:
                _log.error("Could not save before the exit: %s", error)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
    finally:
        os._exit(EXIT_STATUS)


def _forget_in_child() -> None:
    """`multiprocessing` ends its workers with SIGTERM, and they have no training to save."""
    steps.is_stopping = False
    _trainers.clear()
    if signal.getsignal(signal.SIGTERM) is _on_sigterm:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


os.register_at_fork(after_in_child=_forget_in_child)

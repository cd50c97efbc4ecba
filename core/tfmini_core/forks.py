"""Lets a process fork at any moment, and its child open a session of its own.

A child has only the thread that forked, so a lock that another thread held is never released
there. A fork therefore waits until no other thread holds a lock that the child could need, or is
importing a module that it could need. What belongs to one session is left to the parent.
"""

from __future__ import annotations

import _imp
import contextlib
import functools
import importlib._bootstrap
import logging  # noqa: F401  # so that its fork hook, which takes its lock, runs after ours
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

# What tfmini imports on first use. A user's module is not waited for: it may never finish.
_PACKAGES = sys.stdlib_module_names | {
    *("tfmini", "tfmini_core", "tfmini_master", "tfmini_ps", "tfmini_tools", "tfmini_worker"),
    *("PIL", "google", "google_crc32c", "jax", "jaxlib", "llvmlite", "numpy", "threadpoolctl"),
}

_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()
_registry = threading.RLock()
_forking = threading.local()


def guard(lock: threading.RLock) -> threading.RLock:
    """Makes every fork wait for `lock`, whose holder must not wait for anything unbounded."""
    with _registry:
        _locks.add(lock)
    return lock


class cached_property(functools.cached_property[T]):
    """`functools.cached_property` without the lock that all instances share in Python 3.11."""

    def __init__(self, func: Callable[[Any], T]) -> None:
        super().__init__(func)
        self.lock = contextlib.nullcontext()


def _before_fork() -> None:
    # Threads may nest the locks in any order, so an attempt that stalls lets go of them all.
    patience = 0.01
    while True:
        with contextlib.ExitStack() as held:
            if _take_all(held, patience):
                _forking.held = held.pop_all()
                return
        time.sleep(0.005)
        patience = min(2 * patience, threading.TIMEOUT_MAX)


def _take_all(held: contextlib.ExitStack, patience: float) -> bool:
    held.enter_context(_registry)
    for lock in list(_locks):
        if not lock.acquire(timeout=patience):
            return False
        held.callback(lock.release)
    _imp.acquire_lock()  # no import can begin without it
    held.callback(_imp.release_lock)
    others = _importers() - {threading.get_ident()}
    # A module's lock with no owner is about to be taken or, if it stays so, held by a traceback.
    return not others or (others == {None} and patience > 0.1)


def _importers() -> set[int | None]:
    """The owners of the locks that Python has for each module that is being imported."""
    module_locks = vars(importlib._bootstrap)["_module_locks"].copy()
    return {
        getattr(lock(), "owner", None)
        for name, lock in module_locks.items()
        if name.partition(".")[0] in _PACKAGES
    }


def _after_fork() -> None:
    if held := vars(_forking).pop("held", None):  # none, if Ctrl-C ended the wait
        held.close()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)

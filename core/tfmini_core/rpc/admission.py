"""Counts what callers have in flight, and turns away the one that would be too many."""

from __future__ import annotations

import threading
from collections import Counter

from tfmini_core.system.limits import Limit


class Admission:
    """Each caller has the whole limit to itself, so one that floods a task shuts no other out."""

    def __init__(self, limit: Limit, what: str) -> None:
        self._limit, self._max, self._what = limit, limit.value, what
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()

    def enter(self, caller: str = "") -> None:
        with self._lock:
            if self._counts[caller] >= self._max:
                raise self._limit.error(self._max + 1, self._what)
            self._counts[caller] += 1

    def leave(self, caller: str = "") -> None:
        with self._lock:
            self._counts[caller] -= 1
            if not self._counts[caller]:
                del self._counts[caller]

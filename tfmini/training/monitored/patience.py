"""Polling for what has no event: soon at first, never rarely, and saying what for."""

from __future__ import annotations

import math
import time

from tfmini_core.errors import DeadlineExceededError
from tfmini_core.system import cancellation

_FIRST_PAUSE_SECONDS = 0.01
_LONGEST_PAUSE_SECONDS = 0.25


class Patience:
    def __init__(self, limit: float = math.inf, longest_pause: float = math.inf) -> None:
        self._began = time.monotonic()
        self._limit = limit
        self._longest = min(longest_pause, _LONGEST_PAUSE_SECONDS)
        self._pause = _FIRST_PAUSE_SECONDS
        self._notice_at = self._began + cancellation.FIRST_NOTICE_SECONDS

    @property
    def seconds_left(self) -> float:
        return self._began + self._limit - time.monotonic()

    def pause(self, what: str) -> None:
        """Sleeps before the next look. Raises DeadlineExceededError once the limit has passed."""
        if self.seconds_left <= 0:
            raise DeadlineExceededError.of(f"gave up waiting for {what} after {self._limit:g} s")
        if time.monotonic() >= self._notice_at:
            cancellation.log_wait(what, self._began)
            self._notice_at = time.monotonic() + cancellation.NOTICE_SECONDS
        time.sleep(max(min(self._pause, self._longest), _FIRST_PAUSE_SECONDS))
        self._pause = min(self._pause * 1.5, _LONGEST_PAUSE_SECONDS)

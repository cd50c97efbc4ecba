"""Polling with exponential backoff, for what no event announces. Long waits are logged."""

from __future__ import annotations

import math
import time

from tfmini_core.errors import DeadlineExceededError
from tfmini_core.system import cancellation

_MIN_DELAY_SECONDS = 0.01
_MAX_DELAY_SECONDS = 0.25


class Backoff:
    def __init__(self, limit: float = math.inf, max_delay: float = math.inf) -> None:
        self._began = time.monotonic()
        self._limit = limit
        self._max_delay = min(max_delay, _MAX_DELAY_SECONDS)
        self._delay = _MIN_DELAY_SECONDS
        self._notice_at = self._began + cancellation.FIRST_NOTICE_SECONDS

    @property
    def seconds_left(self) -> float:
        return self._began + self._limit - time.monotonic()

    def wait(self, what: str) -> None:
        """Sleeps before the next try. Raises DeadlineExceededError once the limit has passed."""
        if self.seconds_left <= 0:
            raise DeadlineExceededError.of(f"gave up waiting for {what} after {self._limit:g} s")
        if time.monotonic() >= self._notice_at:
            cancellation.log_wait(what, self._began)
            self._notice_at = time.monotonic() + cancellation.NOTICE_SECONDS
        time.sleep(max(min(self._delay, self._max_delay), _MIN_DELAY_SECONDS))
        self._delay = min(self._delay * 1.5, _MAX_DELAY_SECONDS)

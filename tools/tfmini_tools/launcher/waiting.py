"""Polling for what a launcher needs before it can start its task."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from tfmini_core.errors import DeadlineExceededError
from tfmini_core.system.cancellation import FIRST_NOTICE_SECONDS, NOTICE_SECONDS
from tfmini_tools.launcher.console import Console

_POLL_SECONDS = 0.1


def wait_for(
    missing: Callable[[], str | None], console: Console, seconds: float = math.inf, fix: str = ""
) -> None:
    """Polls `missing`, which describes what is still awaited, until it returns None."""
    began = time.monotonic()
    notice_at = FIRST_NOTICE_SECONDS
    while what := missing():
        waited = time.monotonic() - began
        if waited >= seconds:
            raise DeadlineExceededError.of(
                f"gave up after {seconds:g} s of waiting for {what}", fix
            )
        if waited >= notice_at:
            notice_at += NOTICE_SECONDS
            advice = f"; if this goes on, {fix}" if fix else ""
            console.say(f"still waiting for {what} ({waited:.0f} s so far){advice}", "warning")
        time.sleep(_POLL_SECONDS)

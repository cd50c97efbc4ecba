"""Polling for what a launcher needs before it can start its task."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from tfmini_core.errors import DeadlineExceededError
from tfmini_core.system.cancellation import FIRST_NOTICE_SECONDS, NOTICE_SECONDS
from tfmini_tools.launcher.output import Output

_POLL_SECONDS = 0.1


def wait_for(
    missing: Callable[[], str | None], output: Output, seconds: float = math.inf, fix: str = ""
) -> None:
    """Until `missing` names nothing that is still to come."""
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
            output.say(f"still waiting for {what} ({waited:.0f} s so far){advice}", "warning")
        time.sleep(_POLL_SECONDS)

"""Drops a launched task's repeated SIGTERMs, and delays that of a ps until the chief has saved.

Slurm and systemd signal every process of a job at once, and Slurm's time limit does so twice. The
launcher then passes on the signal that it got itself. Left alone, a ps would die under the chief's
last save, and the chief's handler would interrupt itself.

Blocking or ignoring the signal would not do, since the script's own children would inherit that.
So a gate stands in front of whichever handler the script sets, whenever it sets it.
"""

from __future__ import annotations

import math
import signal
import time
from types import FrameType
from typing import Any

from tfmini_core.cluster import lifeline

PS_VARIABLE = "TFMINI_IS_PS"
REPEAT_SECONDS = 30.0  # another SIGTERM within this time is the same request

_set_handler, _get_handler = signal.signal, signal.getsignal


class Gate:
    """Lets the script handle each request once, and a ps only when its launcher releases it."""

    def __init__(self, is_ps: bool) -> None:
        self._is_ps = is_ps
        self._handler: Any = _get_handler(signal.SIGTERM)
        self._asked_at = -math.inf

    def install(self) -> None:
        self._signal(signal.SIGTERM, self._handler)
        vars(signal).update(signal=self._signal, getsignal=self._getsignal)

    def _signal(self, signalnum: int, handler: Any) -> Any:
        if signalnum != signal.SIGTERM:
            return _set_handler(signalnum, handler)
        is_gated = callable(handler) or (self._is_ps and handler == signal.SIG_DFL)
        _set_handler(signalnum, self._handle if is_gated else handler)
        previous, self._handler = self._handler, handler
        return previous

    def _getsignal(self, signalnum: int) -> Any:
        return self._handler if signalnum == signal.SIGTERM else _get_handler(signalnum)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if lifeline.is_connected():  # which a forked child is not
            if time.monotonic() < self._asked_at + REPEAT_SECONDS:
                return
            self._asked_at = time.monotonic()
            lifeline.send(lifeline.TERMINATED)
            if self._is_ps:  # whose server goes on answering, from threads of its own
                lifeline.wait_for_release()
                self._is_ps = False
        if callable(self._handler):
            self._handler(number, frame)
        else:
            _set_handler(number, signal.SIG_DFL)
            signal.raise_signal(number)

"""When a hook's periodic work is due."""

from __future__ import annotations

import time

__all__ = ["SecondOrStepTimer"]


class SecondOrStepTimer:
    """Is due at first, and then every so many seconds or steps, but never twice for one step."""

    def __init__(self, every_secs: float | None = None, every_steps: int | None = None) -> None:
        if (every_secs is None) == (every_steps is None):
            raise ValueError("give exactly one interval: either in seconds or in steps")
        self._every_secs = every_secs
        self._every_steps = every_steps
        self.reset()

    def reset(self) -> None:
        self._step: int | None = None
        self._time = 0.0

    def should_trigger_for_step(self, step: int) -> bool:
        if self._step is None:
            return True
        if step == self._step:
            return False
        if self._every_steps is not None:
            return bool(step >= self._step + self._every_steps)
        return time.monotonic() - self._time >= (self._every_secs or 0)

    def update_last_triggered_step(self, step: int) -> tuple[float, int] | tuple[None, None]:
        """Returns the seconds and the steps since the last time, if there was one."""
        last_step, last_time = self._step, self._time
        self._step, self._time = step, time.monotonic()
        if last_step is None:
            return None, None
        return self._time - last_time, step - last_step

    def last_triggered_step(self) -> int | None:
        return self._step

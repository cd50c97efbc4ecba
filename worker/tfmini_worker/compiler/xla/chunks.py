"""Lets the host cancel a loop on a GPU, which asks after each chunk of iterations how to go on.

A chunk's length follows the clock, but results cannot depend on it. A loop that ends within its
first chunk never calls the host.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager

import jax
import numpy as np
from jax.experimental import io_callback

from tfmini_core.dtypes import Array
from tfmini_core.system.cancellation import Cancellation
from tfmini_worker.compiler.xla.translation import Value

CHUNK_SECONDS = 0.05
_FIRST_LENGTH, _MAX_LENGTH, _MAX_GROWTH = 4, 1 << 14, 4


class Chunks:
    def __init__(self, loops: int) -> None:
        self._lengths = [_FIRST_LENGTH] * loops
        self._numbers = itertools.cycle(range(1 << 12))
        self._runs: dict[int, tuple[Cancellation, list[float]]] = {}  # with each loop's last call

    @contextmanager
    def running(self, cancellation: Cancellation) -> Iterator[Array]:
        """Gives the code's argument: a number for the run, and the first chunk of each loop."""
        run = next(number for number in self._numbers if number not in self._runs)
        self._runs[run] = cancellation, [time.monotonic()] * len(self._lengths)
        try:
            yield np.array([run, *self._lengths], np.int32)
        finally:
            del self._runs[run]

    def poll(self, run: Value, loop: int, left: Value) -> Value:
        """Emits the call to the host. `left` is passed only so that XLA cannot hoist the call."""
        result = jax.ShapeDtypeStruct((), np.int32)
        return io_callback(lambda run, left: self._next_chunk(int(run), loop), result, run, left)

    def _next_chunk(self, run: int, loop: int) -> np.int32:
        cancellation, calls = self._runs[run]
        now = time.monotonic()
        growth = CHUNK_SECONDS / max(now - calls[loop], CHUNK_SECONDS / _MAX_GROWTH)
        calls[loop] = now
        self._lengths[loop] = min(int(self._lengths[loop] * growth) + 1, _MAX_LENGTH)
        return np.int32(self._lengths[loop] if cancellation.error is None else 0)

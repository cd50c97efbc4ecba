"""Accounts for a GPU's memory, so that a run which cannot fit is refused before it starts.

XLA reports that too late: by then it has destroyed the variables that the run was to update.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tfmini_worker.gpu.buffers import DeviceBuffer
from tfmini_worker.gpu.devices import Gpu

_MIN_PROBED = 16 << 20  # the allocator has that much to spare


class OutOfMemory(Exception):
    """A run or a copy does not fit. The message says what is needed and what is in use."""

    variable = ""  # the one that was being moved, if any


class GpuMemory:
    def __init__(self, gpu: Gpu) -> None:
        self.device, self.capacity = gpu.device, gpu.capacity
        self.in_use = 0  # bytes, in buffers and by running code

    def check(self, more: int, fraction: float) -> None:
        """`fraction` is the share of the card that the session may use."""
        if self.in_use + more > fraction * self.capacity:
            raise OutOfMemory(
                f"{self._sizes(more)}, of {format_bytes(int(fraction * self.capacity))}"
            )

    def probe(self, more: int) -> None:
        """Tries an allocation, as other processes may hold memory.

        JAX then keeps it in its pool.
        """
        if more >= _MIN_PROBED:
            self._allocated(lambda: jnp.empty(more, np.uint8, device=self.device), more)

    def copy_of(self, array: Any, fraction: float) -> DeviceBuffer:
        """Of an array on the host or on any GPU."""
        self.check(array.nbytes, fraction)
        copy = functools.partial(jax.device_put, array, self.device, may_alias=False)
        return DeviceBuffer(self._allocated(copy, array.nbytes), self)

    def _allocated(self, allocate: Callable[[], Any], size: int) -> Any:
        try:
            with jax.enable_x64(True):
                return allocate().block_until_ready()
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if not is_exhaustion(error):
                raise
            raise OutOfMemory(
                f"{self._sizes(size)}, and the card has not that much free"
            ) from error

    def _sizes(self, more: int) -> str:
        return f"it needs {format_bytes(more)} beside the {format_bytes(self.in_use)} in use"


@functools.cache
def memory_of(gpu: Gpu) -> GpuMemory:
    return GpuMemory(gpu)


def is_exhaustion(error: Exception) -> bool:
    return "RESOURCE_EXHAUSTED" in str(error)


def format_bytes(size: int) -> str:
    return f"{size / 2**30:.2f} GiB" if size >= 2**30 else f"{size / 2**20:.1f} MiB"

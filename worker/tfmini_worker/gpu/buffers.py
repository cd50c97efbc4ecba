"""Values in a GPU's memory. Importing this loads no JAX."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfmini_core.dtypes import Array

if TYPE_CHECKING:
    from tfmini_worker.gpu.memory import GpuMemory


class DeviceBuffer:
    """An array on a GPU. An update donates `array` to XLA, unless it has `borrowers`."""

    def __init__(self, array: Any, memory: GpuMemory) -> None:
        self.array, self.memory = array, memory
        self.shape: tuple[int, ...] = array.shape
        self.dtype: np.dtype[Any] = array.dtype
        self.nbytes: int = array.nbytes
        self.borrowers: set[object] = set()
        memory.in_use += self.nbytes

    def __del__(self) -> None:
        self.memory.in_use -= self.nbytes

    def download(self) -> Array:
        return np.array(self.array)


def to_host(values: Sequence[Any]) -> list[Any]:
    """The values, with those on a GPU as arrays. Their copies overlap."""
    for value in values:
        if type(value) is DeviceBuffer:
            value.array.copy_to_host_async()
    return [value.download() if type(value) is DeviceBuffer else value for value in values]

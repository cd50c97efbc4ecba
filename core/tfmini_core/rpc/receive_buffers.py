"""A pool of receive buffers, for large tensors that arrive over the network.

malloc returns a large block to the kernel when it is freed, so the next one costs page faults.
A task receives tensors of the same sizes in every step, so it reuses its latest few buffers.
"""

from __future__ import annotations

import math
import threading
from typing import Any

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.system.buffers import Buffer

MIN_BUFFER_BYTES = 8 << 20
MAX_POOL_BYTES = 256 << 20  # by the whole process, however many peers it has

_lock = threading.Lock()
_pool: list[Buffer] = []  # least recently used first


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Like `np.empty`. A buffer is reused only once no view of its last tensor is left."""
    size = math.prod(shape) * dtype.itemsize
    if not MIN_BUFFER_BYTES <= size <= MAX_POOL_BYTES:
        return np.empty(shape, dtype)
    with _lock:
        buffer = _take(size)
        _pool.append(buffer)
        while sum(each.array.size for each in _pool) > MAX_POOL_BYTES:
            del _pool[0]
        return buffer.lend().view(dtype).reshape(shape)


def _take(size: int) -> Buffer:
    for index, buffer in enumerate(_pool):
        if buffer.array.size == size and not buffer.is_lent:
            return _pool.pop(index)
    return Buffer(np.empty(size, np.uint8))

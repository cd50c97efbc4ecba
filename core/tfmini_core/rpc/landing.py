"""Memory for large tensors that arrive over the network.

malloc gives a large block back to the kernel at once, and the kernel clears each page of the next
one. A task gets tensors of the same sizes in every step, so it keeps the latest few blocks.
"""

from __future__ import annotations

import math
import threading
from typing import Any

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.system.buffers import Buffer

LEAST_KEPT_BYTES = 8 << 20
MOST_KEPT_BYTES = 256 << 20  # by the whole process, however many peers it has

_lock = threading.Lock()
_blocks: list[Buffer] = []  # the longest unused comes first


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Like `np.empty`, which takes no new memory until bytes arrive to fill it."""
    size = math.prod(shape) * dtype.itemsize
    if not LEAST_KEPT_BYTES <= size <= MOST_KEPT_BYTES:
        return np.empty(shape, dtype)
    with _lock:
        block = _take(size)
        _blocks.append(block)
        while sum(each.array.size for each in _blocks) > MOST_KEPT_BYTES:
            del _blocks[0]
        return block.lend().view(dtype).reshape(shape)


def _take(size: int) -> Buffer:
    for index, block in enumerate(_blocks):
        if block.array.size == size and not block.is_lent:
            return _blocks.pop(index)
    return Buffer(np.empty(size, np.uint8))

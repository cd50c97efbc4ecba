"""Memory that is reused between runs, since page faults cost more than filling the pages does."""

from __future__ import annotations

import contextlib
import math
import mmap

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.system.buffers import Buffer
from tfmini_worker.compiler.ir.formulas import NumpyType
from tfmini_worker.compiler.native import driver

_MIN_RECYCLED_BYTES = 256 << 10  # malloc keeps smaller blocks by itself
_MIN_HUGE_BYTES = 4 << 20  # the threshold that NumPy uses for huge pages


def new_arena(size: int) -> Array:
    """Memory for a frame and a heap, as words. Unlike malloc's, it goes back whole when dropped."""
    try:
        pages = mmap.mmap(-1, (size // mmap.PAGESIZE + 1) * mmap.PAGESIZE, mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError from error
    if size >= _MIN_HUGE_BYTES:
        with contextlib.suppress(AttributeError, OSError):  # not every system has them
            pages.madvise(mmap.MADV_HUGEPAGE)
    arena = np.frombuffer(pages, np.int64)
    arena[driver.ARENA_BYTES] = arena.nbytes
    return arena


class Arenas(list[Array]):
    """A session's idle arenas. Each running program has one to itself."""

    def take(self, size: int) -> Array:
        try:
            arena = self.pop()
        except IndexError:
            return new_arena(size)
        return arena if arena.nbytes >= size else new_arena(size)

    def close(self) -> None:
        self.clear()


class Recycler:
    """Allocates one output's arrays, and reuses the last one once nothing refers to it."""

    def __init__(self, shape: tuple[int, ...], dtype: NumpyType) -> None:
        self._shape, self._dtype = shape, dtype
        self.is_large = math.prod(shape) * dtype.itemsize >= _MIN_RECYCLED_BYTES
        self._spare: list[Buffer] = []

    def take(self) -> Array:
        if not self.is_large:
            return np.empty(self._shape, self._dtype)
        try:
            buffer = self._spare.pop()  # so that no other thread has it
        except IndexError:
            buffer = None
        if buffer is None or buffer.is_lent:
            buffer = Buffer(np.empty(self._shape, self._dtype))
        loan = buffer.lend()
        self._spare = [buffer]
        return loan

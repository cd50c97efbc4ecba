"""Plans the memory of small buffers: each gets an offset, for as long as it is in use."""

from __future__ import annotations

import bisect
from collections.abc import Sequence

from tfmini_worker.compiler.cpu.views import CpuBuffer

ALIGNMENT = 64


def plan_arena(uses: Sequence[Sequence[CpuBuffer]]) -> tuple[dict[CpuBuffer, int], int]:
    """The offsets and the total bytes, given the arena buffers that each kernel touches."""
    last_use = {buffer: index for index, buffers in enumerate(uses) for buffer in buffers}
    offsets: dict[CpuBuffer, int] = {}
    free = _FreeList()
    for index, buffers in enumerate(uses):
        for buffer in buffers:
            if buffer not in offsets:
                offsets[buffer] = free.take(_padded_bytes(buffer))
        for buffer in dict.fromkeys(buffers):
            if last_use[buffer] == index:
                free.give_back(offsets[buffer], _padded_bytes(buffer))
    return offsets, free.end


def _padded_bytes(buffer: CpuBuffer) -> int:
    assert isinstance(buffer.size, int)
    lines = max(-(-buffer.size * buffer.dtype.itemsize // ALIGNMENT), 1)
    # Arrays a multiple of 4 KiB apart compete for the same sets of the cache.
    return (lines + 3 if lines % 64 == 0 else lines) * ALIGNMENT


class _FreeList:
    """A best-fit allocator of offsets, which coalesces adjacent free ranges."""

    def __init__(self) -> None:
        self.end = 0
        self._by_size: list[tuple[int, int]] = []
        self._size_from: dict[int, int] = {}
        self._start_until: dict[int, int] = {}

    def take(self, size: int) -> int:
        index = bisect.bisect_left(self._by_size, (size, 0))
        if index < len(self._by_size):
            start = self._by_size[index][1]
            if rest := self._remove(start) - size:
                self._add(start + size, rest)
            return start
        start = self._start_until.get(self.end, self.end)
        if start < self.end:
            self._remove(start)
        self.end = start + size
        return start

    def give_back(self, start: int, size: int) -> None:
        if start + size in self._size_from:
            size += self._remove(start + size)
        if start in self._start_until:
            start = self._start_until[start]
            size += self._remove(start)
        self._add(start, size)

    def _add(self, start: int, size: int) -> None:
        bisect.insort(self._by_size, (size, start))
        self._size_from[start], self._start_until[start + size] = size, start

    def _remove(self, start: int) -> int:
        size = self._size_from.pop(start)
        del self._start_until[start + size]
        del self._by_size[bisect.bisect_left(self._by_size, (size, start))]
        return size

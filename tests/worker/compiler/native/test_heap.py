"""Blocks never overlap, and all that is released can be had again."""

import numpy as np
import pytest

from tfmini_worker.compiler.cpu.memory import new_arena
from tfmini_worker.compiler.native import driver, heap
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.engine import load
from tfmini_worker.compiler.native.target import current_target
from tfmini_worker.compiler.native.types import I64

PIECE = 1 << 20


class Memory:
    def __init__(self, pieces):
        self.frame = np.zeros(driver.FIRST_ARRAY, np.int64)
        self.pieces = [new_arena(PIECE) for _ in range(pieces)]
        for piece in self.pieces:
            self.call(heap.Heap.extend, piece.ctypes.data, PIECE)

    def call(self, method, *numbers):
        f = Builder([I64.pointer, *[I64] * len(numbers)], I64, target=current_target())
        result = method(heap.Heap(f, f.arguments[0]), *f.arguments[1:])
        self.function = load(f.finish(0 if result is None else result))
        return self.function(1, self.frame.ctypes.data, *numbers)


@pytest.mark.parametrize("seed", range(3))
def test_blocks_never_overlap_and_join_again(seed):
    memory, rng, live = Memory(2), np.random.default_rng(seed), {}
    for _ in range(1500):
        if live and rng.random() < 0.48:
            block = rng.choice(list(live))
            memory.call(heap.Heap.release, int(block))
            del live[block]
            continue
        size = int(rng.choice([0, 4096, rng.integers(300), rng.integers(90_000)]))
        if (block := memory.call(heap.Heap.allocate, size)) == driver.NEEDS_MEMORY:
            assert memory.frame[heap.WANTED] == size and sum(live.values()) > PIECE
            continue
        starts = [piece.ctypes.data for piece in memory.pieces]
        assert any(start <= block <= start + PIECE - heap.LINE - size for start in starts)
        assert block % heap.LINE == 0 and block not in live
        live[block] = heap.LINE + size
        edges = [edge for start in sorted(live) for edge in (start, start + live[start])]
        assert edges == sorted(edges)
    for block in live:
        memory.call(heap.Heap.release, block)
    wholes = [memory.call(heap.Heap.allocate, PIECE - heap.OVERHEAD) for _ in range(3)]
    assert sorted(wholes) == [driver.NEEDS_MEMORY, *sorted(x.ctypes.data for x in memory.pieces)]


def test_a_block_lasts_until_its_last_reference_is_released():
    memory, most = Memory(1), PIECE * 3 // 4
    block = memory.call(heap.Heap.allocate, most)
    memory.call(heap.Heap.retain, block)
    memory.call(heap.Heap.release, block)
    assert memory.call(heap.Heap.allocate, most) == driver.NEEDS_MEMORY
    memory.call(heap.Heap.release, block)
    assert memory.call(heap.Heap.allocate, most) == block


@pytest.mark.parametrize("size", [-1, -(1 << 63), (1 << 63) - 1])
def test_a_size_that_no_memory_has_is_refused(size):
    assert Memory(1).call(heap.Heap.allocate, size) == driver.NEEDS_MEMORY

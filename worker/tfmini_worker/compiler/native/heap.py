"""The memory that a running program allocates: reference-counted blocks.

Free blocks are kept in lists by size, two for each doubling, and coalesce with free neighbours. The
heap lives in the frame and lasts for one run, so a run that fails has nothing to clean up. When it
is full, the kernel returns NEEDS_MEMORY, and is run again once Python has extended the heap.

A block is known by the address of its header, the cache line before its data. 0 is no block.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from tfmini_worker.compiler.native import driver
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.emitter import Kernel
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.types import BOOL, I64, Type
from tfmini_worker.compiler.native.values import Int, Value

LINE = 64
OVERHEAD = 5 * LINE  # the most that an extension needs beyond the data of one block

WANTED, _TEMPORARIES, _FILLED_BINS, _BINS = range(driver.HEAP, driver.HEAP + 4)
_BIN_COUNT = driver.HEAP_REGISTERS - 3
_MAX_TRIED = 8  # blocks of about the right size, before one that is surely large enough

# The words of a header. A free block has no references, and is linked to the others of its bin.
_BYTES, _BYTES_BEFORE, _REFERENCES, _NEXT, _PREVIOUS = range(5)


class Heap:
    """Emits calls to the heap, from the main thread of a kernel that the driver runs."""

    def __init__(self, f: Builder, frame: Value) -> None:
        self._f, self._frame = f, frame
        self._has_temporaries = False

    def allocate(self, size: Int) -> Value:
        """A block for so many bytes, with one reference."""
        f = self._f
        block = f.call(_kernel(_allocate, f.target), self._frame, size)
        with f.when(block.eq(0)):
            self.release_temporaries()
            f.ret(driver.NEEDS_MEMORY)
        return block

    def retain(self, block: Value) -> None:
        f = self._f
        with f.when(block.ne(0)):
            references = _header(f, block) + _REFERENCES
            f.store(f.load(references) + 1, references)

    def release(self, block: Value) -> None:
        self._f.call(_kernel(_release, self._f.target), self._frame, block)

    def extend(self, start: Value, size: Value) -> None:
        self._f.call(_kernel(_extend, self._f.target), self._frame, start, size)

    def is_reusable(self, block: Value, size: Int) -> Value:
        """Whether a block, which is not 0, has one reference and is a close fit for `size`."""
        f, header = self._f, _header(self._f, block)
        spare = f.load(header + _BYTES) - LINE - size
        return f.load(header + _REFERENCES).eq(1) & (spare >= 0) & (spare < OVERHEAD)

    def workspace(self, element: Type, count: Int) -> Value:
        """A `Workspace`. The kernel must end with `release_temporaries`."""
        f, self._has_temporaries = self._f, True
        block = self.allocate(count * element.size)
        f.store(f.load(self._frame + _TEMPORARIES), _header(f, block) + _NEXT)
        f.store(block, self._frame + _TEMPORARIES)
        return f.cast(block + LINE, element.pointer)

    def release_temporaries(self) -> None:
        if self._has_temporaries:
            self._f.call(_kernel(_release_temporaries, self._f.target), self._frame)


def extension_kernel(target: Target) -> Kernel:
    """`extend(threads, frame, start, bytes)`, for Python to call while the program is stopped."""
    return _kernel(_extend, target)


@functools.cache
def _kernel(emit: Callable[..., Value | None], target: Target) -> Kernel:
    f = Builder([I64.pointer] + [I64] * (emit.__code__.co_argcount - 2), I64, target=target)
    result = emit(f, *f.arguments)
    return f.finish(0 if result is None else result)


def _allocate(f: Builder, frame: Value, size: Value) -> Value:
    f.store(size, frame + WANTED)
    with f.when((size < 0) | (size > 1 << 60)):
        f.ret(0)
    needed = (f.max(size, 1) + (2 * LINE - 1)) & -LINE
    # Arrays that lie nearly a multiple of 4 KiB apart compete for the same sets of the cache.
    needed += f.select(((needed - LINE) % 4096).eq(0), 2 * LINE, 0)
    block = _find(f, frame, needed)
    _unlink(f, frame, block)
    header = _header(f, block)
    f.store(1, header + _REFERENCES)
    spare = f.load(header + _BYTES) - needed
    with f.when(spare >= 2 * LINE):
        _set_bytes(f, block, needed)
        _link(f, frame, block + needed, spare)
    return block


def _find(f: Builder, frame: Value, needed: Value) -> Value:
    bin = _bin(f, needed)
    block, tried = f.variable(f.load(frame + _BINS + bin)), f.variable(0)
    larger = f.load(frame + _FILLED_BINS) & (f.const(I64, -2) << bin)
    with f.forever() as leave:
        leave.when(block.get().eq(0))
        leave.when(f.load(_header(f, block.get()) + _BYTES) >= needed)
        tried.set(tried.get() + 1)
        gives_up = (tried.get() >= _MAX_TRIED) & larger.ne(0)
        block.set(f.select(gives_up, 0, f.load(_header(f, block.get()) + _NEXT)))
    with f.when(block.get().eq(0)):
        with f.when(larger.eq(0)):
            f.ret(0)
        block.set(f.load(frame + _BINS + _count_zeros(f, "cttz", larger)))
    return block.get()


def _release(f: Builder, frame: Value, block: Value) -> None:
    with f.when(block.eq(0)):
        f.ret(0)
    header = _header(f, block)
    f.store(f.load(header + _REFERENCES) - 1, header + _REFERENCES)
    with f.when(f.load(header + _REFERENCES).eq(0)):
        start, end = f.variable(block), f.variable(block + f.load(header + _BYTES))
        with f.when(_is_free(f, end.get())):
            _unlink(f, frame, end.get())
            end.set(end.get() + f.load(_header(f, end.get()) + _BYTES))
        before = block - f.load(header + _BYTES_BEFORE)
        with f.when(before.ne(block) & _is_free(f, before)):
            _unlink(f, frame, before)
            start.set(before)
        _link(f, frame, start.get(), end.get() - start.get())


def _release_temporaries(f: Builder, frame: Value) -> None:
    with f.forever() as leave:
        block = f.load(frame + _TEMPORARIES)
        leave.when(block.eq(0))
        f.store(f.load(_header(f, block) + _NEXT), frame + _TEMPORARIES)
        Heap(f, frame).release(block)


def _extend(f: Builder, frame: Value, start: Value, size: Value) -> None:
    """The last line is a sentinel that looks allocated, so that coalescing stops there."""
    usable = (size & -LINE) - LINE
    with f.when(usable >= 2 * LINE):
        f.store(0, _header(f, start) + _BYTES_BEFORE)
        f.store(1, _header(f, start + usable) + _REFERENCES)
        _link(f, frame, start, usable)


def _link(f: Builder, frame: Value, block: Value, size: Value) -> None:
    """Makes a free block."""
    header, bin = _header(f, block), _bin(f, size)
    first = f.load(frame + _BINS + bin)
    _set_bytes(f, block, size)
    for word, value in (_REFERENCES, 0), (_NEXT, first), (_PREVIOUS, 0):
        f.store(value, header + word)
    with f.when(first.ne(0)):
        f.store(block, _header(f, first) + _PREVIOUS)
    f.store(block, frame + _BINS + bin)
    f.store(f.load(frame + _FILLED_BINS) | 1 << bin, frame + _FILLED_BINS)


def _unlink(f: Builder, frame: Value, block: Value) -> None:
    header = _header(f, block)
    after, before = f.load(header + _NEXT), f.load(header + _PREVIOUS)
    bin = _bin(f, f.load(header + _BYTES))
    f.store(after, f.select(before.eq(0), frame + _BINS + bin, _header(f, before) + _NEXT))
    with f.when(after.ne(0)):
        f.store(before, _header(f, after) + _PREVIOUS)
    with f.when((after | before).eq(0)):
        f.store(f.load(frame + _FILLED_BINS) & ~(1 << bin), frame + _FILLED_BINS)


def _set_bytes(f: Builder, block: Value, size: Value) -> None:
    f.store(size, _header(f, block) + _BYTES)
    f.store(size, _header(f, block + size) + _BYTES_BEFORE)


def _bin(f: Builder, size: Value) -> Value:
    """By the two leading bits of its number of lines, which is at least two."""
    lines = size // LINE
    shift = 62 - _count_zeros(f, "ctlz", lines)
    return f.min(2 * shift + (lines >> shift & 1), _BIN_COUNT - 1)


def _count_zeros(f: Builder, intrinsic: str, word: Value) -> Value:
    return f.external(f"llvm.{intrinsic}.i64", I64, word, f.const(BOOL, False))


def _is_free(f: Builder, block: Value) -> Value:
    return f.load(_header(f, block) + _REFERENCES).eq(0)


def _header(f: Builder, block: Value) -> Value:
    return f.cast(block, I64.pointer)

"""Lists of tensors, which are TensorArrays and stacks. A list holds references, and copies nothing.

It is a few registers, which start as zeros, and a table in the heap. A place in the table is its
state, a reference and a shape. A kernel fails at any misuse.
"""

from __future__ import annotations

from collections.abc import Sequence

from tfmini_worker.compiler.native import commands
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.driver import FAILED
from tfmini_worker.compiler.native.heap import LINE, Heap
from tfmini_worker.compiler.native.indexing import load_index
from tfmini_worker.compiler.native.splitting import is_worth_sharing
from tfmini_worker.compiler.native.types import BYTES, I64, U64
from tfmini_worker.compiler.native.values import Int, Value

REGISTERS = 4
LENGTH, CAPACITY, TABLE, LATEST = range(REGISTERS)  # the last is 1 + the place filled last
STATE, REFERENCE, SHAPE = 0, 1, 3
EMPTY, FULL, CLEARED = range(3)
_LEAST_CAPACITY = 64


class _List:
    def __init__(self, f: Builder, registers: Value, rank: int) -> None:
        self.f, self.registers, self.width = f, registers, SHAPE + rank

    def __getitem__(self, register: int) -> Value:
        return self.f.load(self.registers + register)

    def __setitem__(self, register: int, value: Int) -> None:
        self.f.store(value, self.registers + register)

    def place(self, index: Value) -> Value:
        return self.f.cast(self[TABLE] + LINE, I64.pointer) + index * self.width

    def state(self, index: Value) -> Value:
        """The table may end before the list does."""
        state = self.f.variable(EMPTY)
        with self.f.when(index < self[CAPACITY]):
            state.set(self.f.load(self.place(index) + STATE))
        return state.get()

    def require(self, holds: Value) -> None:
        with self.f.when(~holds):
            self.f.ret(FAILED)

    def require_inside(self, index: Value) -> None:
        self.require(self.f.cast(index, U64) < self[LENGTH])

    def require_shape(self, place: Value, shape: Sequence[Value]) -> None:
        for axis, size in enumerate(shape):
            self.require(self.f.load(place + (SHAPE + axis)).eq(size))

    def reserve(self, heap: Heap, count: Value) -> None:
        f, old = self.f, self[CAPACITY]
        with f.when(count > old):
            capacity = f.max(f.max(2 * old, count), _LEAST_CAPACITY)
            block = heap.allocate(capacity * (self.width * I64.size))
            table = f.cast(block + LINE, I64.pointer)
            f.copy(table, self.place(f.const(I64, 0)), old * self.width)
            f.clear(table + old * self.width, (capacity - old) * self.width)
            heap.release(self[TABLE])
            self[TABLE], self[CAPACITY] = block, capacity

    def fill(
        self, heap: Heap, index: Value, address: Value, block: Value, shape: Sequence[Value]
    ) -> None:
        place = self.place(index)
        replaced = self.f.load(place + (REFERENCE + commands.BLOCK))
        commands.share(self.f, heap, place + REFERENCE, address, block)
        heap.release(replaced)
        self.f.store(FULL, place + STATE)
        for axis, size in enumerate(shape):
            self.f.store(size, place + (SHAPE + axis))
        self[LATEST] = index + 1

    def clear(self, heap: Heap, index: Value) -> None:
        commands.release(self.f, heap, self.place(index) + REFERENCE)
        self.f.store(CLEARED, self.place(index) + STATE)


def resize(f: Builder, registers: Value, length: Value) -> None:
    f.store(length, registers + LENGTH)


def length(f: Builder, registers: Value, result: Value) -> None:
    f.store(f.load(registers + LENGTH), result)


def release(f: Builder, heap: Heap, registers: Value, rank: int) -> None:
    held = _List(f, registers, rank)
    with f.loop(0, held[CAPACITY]) as index:
        heap.release(f.load(held.place(index) + (REFERENCE + commands.BLOCK)))
    heap.release(held[TABLE])
    f.clear(registers, REGISTERS)


def has(f: Builder, registers: Value, rank: int, index: Value, result: Value) -> None:
    held, at = _List(f, registers, rank), load_index(f, index, 0)
    held.require_inside(at)
    f.store(held.state(at).ne(EMPTY), result)


def put(
    f: Builder,
    heap: Heap,
    registers: Value,
    rules: tuple[bool, bool, bool],
    indices: Value,
    count: Value,
    address: Value,
    block: Value,
    row_bytes: Value,
    *shape: Value,
) -> None:
    """Puts `count` rows in their places. The rules: it grows, it replaces, it is uniform."""
    held, (grows, replaces, is_uniform) = _List(f, registers, len(shape)), rules
    end = f.variable(0)
    with f.loop(0, count) as row:
        index = load_index(f, indices, row)
        held.require(index >= 0 if grows else f.cast(index, U64) < held[LENGTH])
        end.set(f.max(index + 1, end.get()))
    held.reserve(heap, end.get())  # before any change, since the kernel may be run again
    held[LENGTH] = f.max(held[LENGTH], end.get())
    with f.loop(0, count) as row:
        index = load_index(f, indices, row)
        if not replaces:
            held.require(held.state(index).eq(EMPTY))
        if is_uniform:
            with f.when(held[LATEST] > 0):
                held.require_shape(held.place(held[LATEST] - 1), shape)
        held.fill(heap, index, address + row * row_bytes, block, shape)


def push(
    f: Builder,
    heap: Heap,
    registers: Value,
    most: Value,
    address: Value,
    block: Value,
    *shape: Value,
) -> None:
    held = _List(f, registers, len(shape))
    index = held[LENGTH]
    held.require(index.ne(most))
    held.reserve(heap, index + 1)
    held.fill(heap, index, address, block, shape)
    held[LENGTH] = index + 1


def get(
    f: Builder,
    heap: Heap,
    registers: Value,
    clears: bool,
    index: Value,
    reference: Value,
    *shape: Value,
) -> None:
    """Each of `shape` is a size that the tensor must have, or a register for its own."""
    _take(_List(f, registers, len(shape)), heap, load_index(f, index, 0), clears, reference, shape)


def pop(f: Builder, heap: Heap, registers: Value, reference: Value, *shape: Value) -> None:
    held = _List(f, registers, len(shape))
    last = held[LENGTH] - 1
    _take(held, heap, last, True, reference, shape)
    held[LENGTH] = last


def _take(
    held: _List, heap: Heap, index: Value, clears: bool, reference: Value, shape: Sequence[Value]
) -> None:
    f, place = held.f, _find(held, index, shape)
    address, block = (f.load(place + (REFERENCE + word)) for word in range(2))
    commands.share(f, heap, reference, address, block)
    if clears:
        held.clear(heap, index)


def _find(held: _List, index: Value, shape: Sequence[Value]) -> Value:
    held.require_inside(index)
    held.require(held.state(index).eq(FULL))
    f, place = held.f, held.place(index)
    for axis, size in enumerate(shape):
        found = f.load(place + (SHAPE + axis))
        if size.type.kind == "pointer":
            f.store(found, size)
        else:
            held.require(found.eq(size))
    return place


def first_shape(f: Builder, registers: Value, indices: Value, count: Value, *shape: Value) -> None:
    """Finds the shape of the first tensor that `gather` will take, as `get` would."""
    held = _List(f, registers, len(shape))
    held.require(count > 0)
    _find(held, load_index(f, indices, 0), shape)


def gather(
    f: Builder,
    heap: Heap,
    registers: Value,
    rules: tuple[bool, bool],
    indices: Value,
    count: Value,
    result: Value,
    row_bytes: Value,
    *shape: Value,
) -> None:
    """Copies tensors into the rows of `result`. The rules: it clears, empty places give zeros."""
    held, (clears, has_zeros) = _List(f, registers, len(shape)), rules
    with f.loop(0, count) as row:
        index = load_index(f, indices, row)
        held.require_inside(index)
        with f.when(held.state(index).ne(EMPTY) if has_zeros else True):
            _find(held, index, shape)
    with f.parallel(count, is_worth_sharing(count * row_bytes // 16)) as row:
        index, target = load_index(f, indices, row), f.cast(result, BYTES) + row * row_bytes
        full, empty = f.either(held.state(index).eq(FULL))
        with full:
            f.copy(target, f.cast(f.load(held.place(index) + REFERENCE), BYTES), row_bytes)
        with empty:
            f.clear(target, row_bytes)
    if clears:
        with f.loop(0, count) as row:
            index = load_index(f, indices, row)
            held.require(held.state(index).ne(CLEARED))  # it was named twice
            with f.when(held.state(index).eq(FULL)):
                held.clear(heap, index)


def measure(f: Builder, registers: Value, lengths: Value, total: Value, *rest: Value) -> None:
    """The length of each tensor, whose other sizes must be `rest`, and the sum of the lengths."""
    held = _List(f, registers, 1 + len(rest))
    f.store(0, total)
    with f.loop(0, held[LENGTH]) as index:
        _find(held, index, [lengths + index, *rest])
        f.store(f.load(total) + f.load(lengths + index), total)


def join(
    f: Builder,
    heap: Heap,
    registers: Value,
    rank: int,
    clears: bool,
    result: Value,
    row_bytes: Value,
) -> None:
    """Copies the tensors that `measure` has checked, each after the other."""
    held, end = _List(f, registers, rank), f.variable(f.cast(result, BYTES))
    with f.loop(0, held[LENGTH]) as index:
        size = f.load(held.place(index) + SHAPE) * row_bytes
        f.copy(end.get(), f.cast(f.load(held.place(index) + REFERENCE), BYTES), size)
        end.set(end.get() + size)
        if clears:
            held.clear(heap, index)


def load(f: Builder, heap: Heap, registers: Value, rank: int, given: Value) -> None:
    """From what `list_values.to_words` made."""
    held = _List(f, registers, rank)
    held.reserve(heap, f.load(given + CAPACITY))
    f.copy(held.place(f.const(I64, 0)), given + REGISTERS, f.load(given + CAPACITY) * held.width)
    held[LENGTH], held[LATEST] = f.load(given + LENGTH), f.load(given + LATEST)


def store(f: Builder, registers: Value, record: Value) -> None:
    """For `list_values.from_words`. It leaves the list empty, so that no tensor is released."""
    f.copy(record, registers, REGISTERS)
    f.clear(registers, REGISTERS)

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
from tfmini_worker.compiler.native.splitting import should_parallelize
from tfmini_worker.compiler.native.types import BYTES, I64, U64
from tfmini_worker.compiler.native.values import Int, Value

REGISTERS = 4
LENGTH, CAPACITY, TABLE, LATEST = range(REGISTERS)  # the last is 1 + the place filled last
STATE, REFERENCE, SHAPE = 0, 1, 3
EMPTY, FULL, CLEARED = range(3)
_MIN_CAPACITY = 64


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
            capacity = f.max(f.max(2 * old, count), _MIN_CAPACITY)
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
    lst = _List(f, registers, rank)
    with f.loop(0, lst[CAPACITY]) as index:
        heap.release(f.load(lst.place(index) + (REFERENCE + commands.BLOCK)))
    heap.release(lst[TABLE])
    f.clear(registers, REGISTERS)


def has(f: Builder, registers: Value, rank: int, index: Value, result: Value) -> None:
    lst, at = _List(f, registers, rank), load_index(f, index, 0)
    lst.require_inside(at)
    f.store(lst.state(at).ne(EMPTY), result)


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
    lst, (grows, replaces, is_uniform) = _List(f, registers, len(shape)), rules
    end = f.variable(0)
    with f.loop(0, count) as row:
        index = load_index(f, indices, row)
        lst.require(index >= 0 if grows else f.cast(index, U64) < lst[LENGTH])
        end.set(f.max(index + 1, end.get()))
    lst.reserve(heap, end.get())  # before any change, since the kernel may be run again
    lst[LENGTH] = f.max(lst[LENGTH], end.get())
    with f.loop(0, count) as row:
        index = load_index(f, indices, row)
        if not replaces:
            lst.require(lst.state(index).eq(EMPTY))
        if is_uniform:
            with f.when(lst[LATEST] > 0):
                lst.require_shape(lst.place(lst[LATEST] - 1), shape)
        lst.fill(heap, index, address + row * row_bytes, block, shape)


def push(
    f: Builder,
    heap: Heap,
    registers: Value,
    max_length: Value,
    address: Value,
    block: Value,
    *shape: Value,
) -> None:
    lst = _List(f, registers, len(shape))
    index = lst[LENGTH]
    lst.require(index.ne(max_length))
    lst.reserve(heap, index + 1)
    lst.fill(heap, index, address, block, shape)
    lst[LENGTH] = index + 1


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
    lst = _List(f, registers, len(shape))
    last = lst[LENGTH] - 1
    _take(lst, heap, last, True, reference, shape)
    lst[LENGTH] = last


def _take(
    lst: _List, heap: Heap, index: Value, clears: bool, reference: Value, shape: Sequence[Value]
) -> None:
    f, place = lst.f, _find(lst, index, shape)
    address, block = (f.load(place + (REFERENCE + word)) for word in range(2))
    commands.share(f, heap, reference, address, block)
    if clears:
        lst.clear(heap, index)


def _find(lst: _List, index: Value, shape: Sequence[Value]) -> Value:
    lst.require_inside(index)
    lst.require(lst.state(index).eq(FULL))
    f, place = lst.f, lst.place(index)
    for axis, size in enumerate(shape):
        found = f.load(place + (SHAPE + axis))
        if size.type.kind == "pointer":
            f.store(found, size)
        else:
            lst.require(found.eq(size))
    return place


def first_shape(f: Builder, registers: Value, indices: Value, count: Value, *shape: Value) -> None:
    """Finds the shape of the first tensor that `gather` will take, as `get` would."""
    lst = _List(f, registers, len(shape))
    lst.require(count > 0)
    _find(lst, load_index(f, indices, 0), shape)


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
    lst, (clears, has_zeros) = _List(f, registers, len(shape)), rules
    with f.loop(0, count) as row:
        index = load_index(f, indices, row)
        lst.require_inside(index)
        with f.when(lst.state(index).ne(EMPTY) if has_zeros else True):
            _find(lst, index, shape)
    with f.parallel(count, should_parallelize(count * row_bytes // 16)) as row:
        index, target = load_index(f, indices, row), f.cast(result, BYTES) + row * row_bytes
        full, empty = f.either(lst.state(index).eq(FULL))
        with full:
            f.copy(target, f.cast(f.load(lst.place(index) + REFERENCE), BYTES), row_bytes)
        with empty:
            f.clear(target, row_bytes)
    if clears:
        with f.loop(0, count) as row:
            index = load_index(f, indices, row)
            lst.require(lst.state(index).ne(CLEARED))  # it was named twice
            with f.when(lst.state(index).eq(FULL)):
                lst.clear(heap, index)


def measure(f: Builder, registers: Value, lengths: Value, total: Value, *rest: Value) -> None:
    """The length of each tensor, whose other sizes must be `rest`, and the sum of the lengths."""
    lst = _List(f, registers, 1 + len(rest))
    f.store(0, total)
    with f.loop(0, lst[LENGTH]) as index:
        _find(lst, index, [lengths + index, *rest])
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
    lst, end = _List(f, registers, rank), f.variable(f.cast(result, BYTES))
    with f.loop(0, lst[LENGTH]) as index:
        size = f.load(lst.place(index) + SHAPE) * row_bytes
        f.copy(end.get(), f.cast(f.load(lst.place(index) + REFERENCE), BYTES), size)
        end.set(end.get() + size)
        if clears:
            lst.clear(heap, index)


def load(f: Builder, heap: Heap, registers: Value, rank: int, given: Value) -> None:
    """From what `list_values.to_words` made."""
    lst = _List(f, registers, rank)
    lst.reserve(heap, f.load(given + CAPACITY))
    f.copy(lst.place(f.const(I64, 0)), given + REGISTERS, f.load(given + CAPACITY) * lst.width)
    lst[LENGTH], lst[LATEST] = f.load(given + LENGTH), f.load(given + LATEST)


def store(f: Builder, registers: Value, record: Value) -> None:
    """For `list_values.from_words`. It leaves the list empty, so that no tensor is released."""
    f.copy(record, registers, REGISTERS)
    f.clear(registers, REGISTERS)

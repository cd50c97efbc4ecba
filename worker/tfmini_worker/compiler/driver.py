"""The one native function that runs every region: a loop over a table of kernels.

A region is data to it, so a long region costs LLVM nothing. The arrays come in a Python tuple whose
memory it reads directly: asking NumPy for one address takes longer than a small kernel does.
"""

from __future__ import annotations

import ctypes
import time
from collections.abc import Sequence

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.emitter import Kernel
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.types import BOOL, BYTES, I32, I64, Type
from tfmini_worker.compiler.native.values import Value

DONE, FAILED = 0, 1  # what a kernel returns

# An operand is an offset from a base: address zero, the stack, or one of the tuple's arrays.
ABSOLUTE, STACK, FIRST_ARRAY = range(3)

_ARRAYS, _STACK_BYTES, _KERNELS, _ROUNDS, _PREDICATE, _HEADER = range(6)
_TUPLE_ITEMS = tuple.__basicsize__
_ARRAY_DATA = object.__basicsize__  # NumPy's ABI puts an array's address right after the header


def make_table(
    arrays: int,
    stack_bytes: int,
    launches: Sequence[tuple[int, Sequence[tuple[int, int]]]],
    rounds: int,
    predicate: int,
) -> Array:
    """`launches` holds each kernel's address, and the base and byte offset of its operands.

    They are run up to `rounds` times, for as long as the bool at the base `predicate` holds.
    """
    words = [arrays, stack_bytes, len(launches), rounds, predicate]
    operands: list[int] = []
    for address, places in launches:
        words += [address, _HEADER + 2 * len(launches) + len(operands)]
        operands += [word for place in places for word in place]
    return np.array(words + operands, np.int64)


def begin_kernel(elements: Sequence[Type], target: Target) -> tuple[Builder, list[Value]]:
    """A kernel that the driver can call, and its operands."""
    f = Builder([I64.pointer, I64.pointer], I32, target=target)
    bases, operands = f.arguments
    pointers = []
    for index, element in enumerate(elements):
        base, offset = f.load(operands + 2 * index), f.load(operands + (2 * index + 1))
        pointers.append(f.cast(f.load(bases + base) + offset, element.pointer))
    return f, pointers


def driver_kernel(target: Target) -> Kernel:
    """`run(threads, table, id(tuple), clock)`, which gives DONE or FAILED.

    Unless `clock` is 0, it gets the time in nanoseconds before each kernel and after the last.
    """
    _check_layout()
    f = Builder([I64.pointer, BYTES, I64.pointer], I32, target=target)
    table, arrays, clock = f.arguments
    array_count, kernel_count = f.load(table + _ARRAYS), f.load(table + _KERNELS)
    bases = f.emit(I64.pointer, f"alloca i64, {f.typed(array_count + FIRST_ARRAY)}")
    stack = f.emit(BYTES, f"alloca i8, {f.typed(f.load(table + _STACK_BYTES))}, align 64")
    f.store(0, bases + ABSOLUTE)
    f.store(f.cast(stack, I64), bases + STACK)
    items = f.cast(arrays + _TUPLE_ITEMS, I64.pointer)
    with f.loop(0, array_count) as index:
        address = f.load(f.cast(f.load(items + index) + _ARRAY_DATA, I64.pointer))
        f.store(address, bases + (index + FIRST_ARRAY))
    rounds_left = f.variable(f.load(table + _ROUNDS))
    with f.forever() as leave:
        with f.loop(0, kernel_count) as index:
            _note_time(f, clock, index)
            entry = table + (_HEADER + 2 * index)
            kernel, operands = f.cast(f.load(entry), BYTES), table + f.load(entry + 1)
            arguments = ", ".join(map(f.typed, (f.threads, bases, operands)))
            with f.when(f.emit(I32, f"call i32 {f.ref(kernel)}({arguments})").ne(DONE)):
                f.ret(FAILED)
        rounds_left.set(rounds_left.get() - 1)
        leave.when(rounds_left.get() <= 0)
        predicate = f.load(bases + f.load(table + _PREDICATE))
        leave.when(~f.load(f.cast(predicate, BOOL.pointer)))
    _note_time(f, clock, kernel_count)
    return f.finish(DONE)


def _check_layout() -> None:
    """A Python or NumPy that keeps these elsewhere must cost speed, and not corrupt memory."""
    array = np.empty(1)
    arrays = (array,)
    item = ctypes.c_int64.from_address(id(arrays) + _TUPLE_ITEMS).value
    data = ctypes.c_int64.from_address(id(array) + _ARRAY_DATA).value
    if (item, data) != (id(array), array.ctypes.data):
        raise RuntimeError("compiled code cannot find the arrays' memory in this Python and NumPy")


def _note_time(f: Builder, clock: Value, index: Value) -> None:
    with f.when(f.cast(clock, I64).ne(0)):
        now = f.scratch(I64, 2)
        f.external("clock_gettime", I32, f.const(I32, time.CLOCK_MONOTONIC), now)
        f.store(f.load(now) * 1_000_000_000 + f.load(now + 1), clock + index)

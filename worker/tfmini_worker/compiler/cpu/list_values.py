"""A list between its form in Python and its form in `native/lists.py`."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_worker.compiler.boundary.handles import ListValue
from tfmini_worker.compiler.native.heap import LINE
from tfmini_worker.compiler.native.lists import (
    CAPACITY,
    CLEARED,
    EMPTY,
    FULL,
    LATEST,
    LENGTH,
    REGISTERS,
    SHAPE,
    TABLE,
)


def to_words(value: ListValue, rank: int, kept: dict[int, Array]) -> Array:
    """A list's registers and its table. `kept` gets the arrays that those point to, by address."""
    count = max(value.shapes, default=-1) + 1
    table = [(EMPTY, 0, 0, *[0] * rank)] * count
    for index, shape in value.shapes.items():
        table[index] = (CLEARED, 0, 0, *shape)
    for index, tensor in value.tensors.items():
        dense = np.require(tensor, requirements=["C", "A"])
        kept[address := dense.ctypes.data] = dense
        table[index] = (FULL, address, 0, *dense.shape)
    registers = {LENGTH: value.length, CAPACITY: count, TABLE: 0, LATEST: count}
    words = itertools.chain((registers[index] for index in range(REGISTERS)), *table)
    return np.fromiter(words, np.int64)


def from_words(
    registers: Array, rank: int, read: Callable[[int, tuple[int, ...]], Array]
) -> ListValue:
    """`read` gives the array at an address, of a shape."""
    length, capacity, block, _ = registers.tolist()
    count, value = min(length, capacity), ListValue(length, {}, {})
    table = np.empty((count, SHAPE + rank), np.int64)
    ctypes.memmove(table.ctypes.data, block + LINE, table.nbytes)
    for index, (state, address, _, *shape) in enumerate(table.tolist()):
        if state != EMPTY:
            value.shapes[index] = tuple(shape)
        if state == FULL:
            value.tensors[index] = read(address, tuple(shape))
    return value

"""A variable's storage.

Reads are values, and updates happen in place. Both hold because a read only lends out the buffer,
and a writer that finds it still lent out moves the variable to a copy first. The master orders a
step so that this is rare.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from tfmini_core.dtypes import Array, DType
from tfmini_core.errors import FailedPreconditionError, InvalidArgumentError

_CACHE_LINE = 64


class Variable:
    def __init__(self, name: str, dtype: DType, origin: str = "") -> None:
        self.name = name
        self.dtype = dtype
        self.origin = origin
        # Every update holds this, so `use_locking` is always honoured.
        self.lock = threading.RLock()
        self.shape: tuple[int, ...] | None = None  # None until it is initialized
        self.address = 0  # of the buffer, for compiled code; changes only under the lock
        self._buffer: Array | None = None

    def read(self) -> Array:
        """The current value, which will never change. Costs no copy."""
        with self.lock:
            value = self.peek().view()
        value.flags.writeable = False
        return value

    def peek(self) -> Array:
        """The buffer itself, to look at while holding the lock."""
        if self._buffer is None:
            where = f" ({self.origin})" if self.origin else ""
            raise FailedPreconditionError.of(
                f"the variable '{self.name}'{where} is uninitialized",
                "run tf.global_variables_initializer(), or tf.local_variables_initializer() "
                "for a local variable, or restore a checkpoint",
            )
        return self._buffer

    def writable(self) -> Array:
        """The buffer, which no reader shares, to change while holding the lock."""
        if self._buffer is None or self._is_lent():
            self._move_to(self.peek())
        return self.peek()

    def assign(self, value: Array) -> None:
        with self.lock:
            if value.shape == self.shape and not self._is_lent():
                np.copyto(self.peek(), value)
            else:
                self._move_to(value)

    def adopt(self, value: Array) -> None:
        """`assign` without the copy, for an array from `allocate` that the caller lets go of."""
        with self.lock:
            self._buffer = value
            self.shape = value.shape
            self.address = value.ctypes.data

    def expect(self, dtype: DType) -> None:
        if dtype is not self.dtype:
            raise InvalidArgumentError.of(
                f"this task already holds a {self.dtype.name} variable named '{self.name}', "
                f"and the graph wants {dtype.name}",
                "rename the variable, or clear the old one with tf.Session.reset(target)",
            )

    def close(self) -> None:
        with self.lock:
            self._buffer = self.shape = None
            self.address = 0

    def _move_to(self, value: Array) -> None:
        buffer = allocate(value.shape, value.dtype)
        np.copyto(buffer, value)
        self.adopt(buffer)

    def _is_lent(self) -> bool:
        # NumPy points every view at the array that owns the memory, so this counts the readers.
        return sys.getrefcount(self.peek().base) > _UNSHARED


def allocate(shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
    """An uninitialized array that starts on a cache line, and is a view of its memory's owner."""
    if dtype.hasobject:
        return np.empty(shape, dtype).view()
    size = int(np.prod(shape, dtype=np.int64)) * dtype.itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)


def _count_unshared() -> int:
    buffer = allocate((), np.dtype(np.uint8))
    return sys.getrefcount(buffer.base)


_UNSHARED = _count_unshared()


@contextmanager
def updating(*variables: Variable) -> Iterator[list[Array]]:
    """Locks the variables, and gives their buffers to change in place."""
    with ExitStack() as held:
        for variable in sorted(variables, key=id):  # one order everywhere, so no deadlock
            held.enter_context(variable.lock)
        yield [variable.writable() for variable in variables]

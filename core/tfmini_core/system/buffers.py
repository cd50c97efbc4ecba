"""Host memory that knows whether it is lent, so that its owner can tell when to reuse it."""

from __future__ import annotations

import weakref

import numpy as np

from tfmini_core.dtypes import Array


class Buffer:
    """Only the owner uses `array`. Others call `lend`, and hold the memory until they drop both
    the array that it gave and every view of that.
    """

    __slots__ = ("_loan", "_memory", "array")

    def __init__(self, array: Array, is_read_only: bool = False) -> None:
        self.array = array
        # Loans are made from a memoryview. A view of a view of `array` would refer straight to
        # `array`, so the loan could be collected while that view was still in use.
        self._memory = array.data.toreadonly() if is_read_only else array.data
        self._loan: weakref.ref[Array] | None = None

    @property
    def is_lent(self) -> bool:
        return self._loan is not None and self._loan() is not None

    def lend(self) -> Array:
        """Overlapping loans are the same array. This is not thread-safe."""
        loan = None if self._loan is None else self._loan()
        if loan is None:
            loan = np.asarray(self._memory)
            self._loan = weakref.ref(loan)
        return loan

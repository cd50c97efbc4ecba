"""Host memory that knows whether it is lent, so that its owner can tell when to reuse it."""

from __future__ import annotations

import weakref

import numpy as np

from tfmini_core.dtypes import Array


class Buffer:
    """`array` is the owner's. All others get a loan, which lasts as long as any view of it does."""

    __slots__ = ("_loan", "_memory", "array")

    def __init__(self, array: Array, is_read_only: bool = False) -> None:
        self.array = array
        # NumPy traces a view back to the array that owns its memory, but not through one of these.
        self._memory = array.data.toreadonly() if is_read_only else array.data
        self._loan: weakref.ref[Array] | None = None

    @property
    def is_lent(self) -> bool:
        return self._loan is not None and self._loan() is not None

    def lend(self) -> Array:
        """Borrowers at one time share one array. Threads must take turns here."""
        loan = None if self._loan is None else self._loan()
        if loan is None:
            loan = np.asarray(self._memory)
            self._loan = weakref.ref(loan)
        return loan

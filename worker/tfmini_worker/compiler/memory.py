"""Memory that runs hand on to each other, since fresh pages cost more than filling them does."""

from __future__ import annotations

import math
import sys

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.refcounts import ONLY_IN_A_LIST
from tfmini_worker.compiler.tensors import NumpyType, Sizes
from tfmini_worker.variable import allocate

_LEAST_RECYCLED_BYTES = 256 << 10  # malloc keeps smaller blocks by itself


class Arenas(list[Array]):
    """A session's idle scratch memory. Each running region has one arena to itself."""

    def take(self, size: int) -> Array:
        try:
            arena = self.pop()
        except IndexError:
            return allocate((size,), np.dtype(np.uint8))
        return arena if arena.size >= size else allocate((size,), arena.dtype)

    def close(self) -> None:
        self.clear()


class Recycler:
    """Gives the arrays for one output: the last one again, once nothing else refers to it."""

    def __init__(self, shape: Sizes, dtype: NumpyType) -> None:
        self._shape, self._dtype = shape, dtype
        self.is_large = math.prod(shape) * dtype.itemsize >= _LEAST_RECYCLED_BYTES
        self._spare: list[Array] = []

    def take(self) -> Array:
        if not self.is_large:
            return np.empty(self._shape, self._dtype)
        try:
            held = [self._spare.pop()]
        except IndexError:
            held = []
        if not held or sys.getrefcount(held[0]) > ONLY_IN_A_LIST:  # a view of it counts too
            held = [np.empty(self._shape, self._dtype)]
        view = held[0].view()
        self._spare = held
        return view

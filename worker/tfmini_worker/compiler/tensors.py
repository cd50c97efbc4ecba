"""Tensors as the compiler sees them: strided views of buffers, with shapes that are known.

Reshapes, slices, transposes and broadcasts only make another view, and cost nothing at run time.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tfmini_core.dtypes import Array

Sizes: TypeAlias = tuple[int, ...]
NumpyType: TypeAlias = np.dtype[Any]


class Home(enum.Enum):
    """Where a buffer's memory comes from."""

    ARENA = enum.auto()  # planned scratch memory; none at all if its values stay in registers
    CONSTANT = enum.auto()
    INPUT = enum.auto()
    VARIABLE = enum.auto()
    OUTPUT = enum.auto()


@dataclass(eq=False, slots=True)
class Buffer:
    dtype: NumpyType
    size: int  # in elements
    home: Home = Home.ARENA
    value: Array | None = None  # of a constant, flat
    in_parts: bool = False  # its writers each fill another part, so their order is free
    sizes: dict[int, int | Rows] = field(default_factory=dict)  # what a shape holds, by offset


@dataclass(frozen=True, eq=False)
class Rows:
    """A number of rows that only the running code knows, such as how many ids are distinct."""

    cell: Tensor  # the int64 scalar that holds it
    most: int


class Access(NamedTuple):
    """Which element a view has at each flat position, whatever its shape."""

    offset: int
    runs: tuple[tuple[int, int], ...]  # the sizes and strides of merged axes, innermost first


class Tensor(NamedTuple):
    buffer: Buffer
    shape: Sizes
    strides: Sizes  # in elements
    offset: int = 0
    rows: Rows | None = None  # if set, only that many of `shape[0]` exist

    @property
    def dtype(self) -> NumpyType:
        return self.buffer.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def length(self) -> int | Rows:
        """The size of the first axis."""
        return self.rows or self.shape[0]

    @property
    def access(self) -> Access:
        runs: list[tuple[int, int]] = []
        for size, stride in zip(self.shape[::-1], self.strides[::-1]):
            if size == 1:
                continue
            if runs and stride == runs[-1][0] * runs[-1][1]:
                runs[-1] = (runs[-1][0] * size, runs[-1][1])
            else:
                runs.append((size, stride))
        return Access(self.offset, tuple(runs))

    @property
    def is_dense(self) -> bool:
        """Whether its elements lie side by side, in row-major order."""
        return self.size <= 1 or self.access.runs == ((self.size, 1),)

    @property
    def known(self) -> Array | None:
        """The value of a constant."""
        memory, width = self.buffer.value, self.dtype.itemsize
        if memory is None:
            return None
        if self.size == 0:
            return np.empty(self.shape, self.dtype)
        strides = [stride * width for stride in self.strides]
        return np.ndarray(self.shape, self.dtype, memory, self.offset * width, strides)

    def reshaped(self, shape: Sequence[int]) -> Tensor | None:
        """The same elements in another shape, unless that would take a copy."""
        shape = tuple(shape)
        if math.prod(shape) != self.size:
            raise ValueError(f"cannot reshape {self.shape} to {shape}")
        if self.size == 0:
            return self._replace(shape=shape, strides=dense_strides(shape))
        runs, strides = iter(self.access.runs), []
        left, stride = 1, 1
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, stride = next(runs)
            if left % size:
                return None
            strides.append(stride)
            left, stride = left // size, stride * size
        return self._replace(shape=shape, strides=tuple(strides[::-1]))

    def broadcast(self, shape: Sequence[int]) -> Tensor:
        shape = tuple(shape)
        if shape == self.shape:
            return self
        extra = len(shape) - self.rank
        if extra < 0 or any(own not in (1, size) for own, size in zip(self.shape, shape[extra:])):
            raise ValueError(f"cannot broadcast {self.shape} to {shape}")
        kept = (0 if size == 1 else stride for size, stride in zip(self.shape, self.strides))
        return self._replace(shape=shape, strides=(0,) * extra + tuple(kept))

    def transposed(self, permutation: Sequence[int]) -> Tensor:
        if sorted(permutation) != list(range(self.rank)):
            raise ValueError(f"{permutation} does not permute {self.rank} axes")
        return self._replace(
            shape=tuple(self.shape[axis] for axis in permutation),
            strides=tuple(self.strides[axis] for axis in permutation),
        )

    def sliced(self, *index: int | slice | None) -> Tensor:
        """NumPy's basic indexing. As there, no view can reach outside the tensor."""
        shape: list[int] = []
        strides: list[int] = []
        offset, axis = self.offset, 0
        for item in index:
            if item is None:
                shape.append(1)
                strides.append(0)
                continue
            picked = range(self.shape[axis])[item]
            if isinstance(picked, range):
                shape.append(len(picked))
                strides.append(self.strides[axis] * picked.step)
            first = picked if isinstance(picked, int) else picked.start if picked else 0
            offset += first * self.strides[axis]
            axis += 1
        return self._replace(
            shape=(*shape, *self.shape[axis:]),
            strides=(*strides, *self.strides[axis:]),
            offset=offset,
        )

    def along(self, axis: int, index: int | slice) -> Tensor:
        """Indexes one axis."""
        return self.sliced(*[slice(None)] * range(self.rank)[axis], index)


def dense_strides(shape: Sizes) -> Sizes:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def whole(buffer: Buffer, shape: Sequence[int], rows: Rows | None = None) -> Tensor:
    """A dense view of all of `buffer`."""
    return Tensor(buffer, tuple(shape), dense_strides(tuple(shape)), 0, rows)

"""Tensors as this target sees them: strided views of buffers.

Reshapes, slices, transposes and broadcasts only make another view, and cost nothing at run time.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tfmini_core.dtypes import Array
from tfmini_worker.compiler.ir.formulas import NumpyType
from tfmini_worker.compiler.ir.sizes import Size, Sizes, exact_quotient, product, total

Runs: TypeAlias = "tuple[tuple[Size, Size], ...]"  # sizes and strides of merged axes, inner first


class Space(enum.Enum):
    """Where a buffer's memory comes from."""

    SCRATCH = enum.auto()  # the arena or the heap; none at all if its values stay in registers
    CONSTANT = enum.auto()
    INPUT = enum.auto()
    VARIABLE = enum.auto()
    OUTPUT = enum.auto()
    FRAME = enum.auto()  # the driver's registers: a size, a predicate or a list
    REFERENCE = enum.auto()  # another buffer's memory, chosen at run time


@dataclass(eq=False, slots=True)
class CpuBuffer:
    dtype: NumpyType
    size: Size  # in elements
    space: Space = Space.SCRATCH
    value: Array | None = None  # of a constant, flat
    in_parts: bool = False  # its writers fill disjoint parts, so they may run in any order
    depth: int = 0  # of the loops around the statements that fill it
    list_rank: int | None = None  # set if it is a list


class Access(NamedTuple):
    """Which element a view has at each flat position, whatever its shape."""

    offset: Size
    runs: Runs


class View(NamedTuple):
    buffer: CpuBuffer
    shape: Sizes
    strides: Sizes  # in elements
    offset: Size = 0

    @property
    def dtype(self) -> NumpyType:
        return self.buffer.dtype

    @property
    def size(self) -> Size:
        return product(self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def access(self) -> Access:
        runs: list[tuple[Size, Size]] = []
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
        return 0 in self.shape or [stride for _, stride in self.access.runs] in ([], [1])

    @property
    def stored_order(self) -> list[int] | None:
        """The order of axes that makes it dense, if there is one."""
        order = [axis for axis, size in enumerate(self.shape) if size == 1]
        stride: Size = 1
        while len(order) < self.rank:
            fitting = (a for a in range(self.rank) if a not in order and self.strides[a] == stride)
            if (axis := next(fitting, None)) is None:
                return None
            order.insert(0, axis)
            stride *= self.shape[axis]
        return order

    def reshaped(self, shape: Sizes) -> View | None:
        """The same elements in another shape, unless that would take a copy."""
        if 0 in (*shape, *self.shape):
            return self._replace(shape=shape, strides=dense_strides(shape))
        (left, stride), *outer = self.access.runs or [(1, 1)]
        strides = []
        for size in reversed(shape):
            if left == 1 and size != 1 and outer:
                left, stride = outer.pop(0)
            # All that remains belongs to the outermost run, in whatever form its size is written.
            if (rest := exact_quotient(left, size) if outer else left) is None:
                return None
            strides.append(stride)
            left, stride = rest, stride * size
        return None if outer else self._replace(shape=shape, strides=tuple(strides[::-1]))

    def broadcast(self, shape: Sizes) -> View:
        if shape == self.shape:
            return self
        kept = (0 if size == 1 else stride for size, stride in zip(self.shape, self.strides))
        return self._replace(shape=shape, strides=(0,) * (len(shape) - self.rank) + tuple(kept))

    def transposed(self, permutation: Sequence[int]) -> View:
        return self._replace(
            shape=tuple(self.shape[axis] for axis in permutation),
            strides=tuple(self.strides[axis] for axis in permutation),
        )

    def sliced(self, starts: Sizes, steps: Sequence[int], shape: Sizes) -> View:
        offset = self.offset + total(a * b for a, b in zip(starts, self.strides))
        strides = tuple(stride * step for stride, step in zip(self.strides, steps))
        return View(self.buffer, shape, strides, offset)

    def part(self, axis: int, start: Size, size: Size) -> View:
        shape = (*self.shape[:axis], size, *self.shape[axis + 1 :])
        return self._replace(shape=shape, offset=self.offset + start * self.strides[axis])


def dense_strides(shape: Sizes) -> Sizes:
    strides: list[Size] = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def whole(buffer: CpuBuffer, shape: Sequence[Size]) -> View:
    """A dense view of all of `buffer`."""
    return View(buffer, tuple(shape), dense_strides(tuple(shape)))

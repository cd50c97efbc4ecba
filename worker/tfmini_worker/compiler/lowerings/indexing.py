"""What the lowerings that take indices share: checking them, and fetching their rows early."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tfmini_core import dtypes
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.types import I32, I64, U64
from tfmini_worker.compiler.native.values import Int, Value
from tfmini_worker.compiler.tensors import Tensor
from tfmini_worker.compiler.trace import Refusal, Trace
from tfmini_worker.lanes import Emitter, Lanes

_LINE_BYTES = 64
_MOST_LINES = 4  # of a long row; the hardware fetches the rest
_ROWS_AHEAD = 16  # about as many misses as a core can have in flight
_CACHED_BYTES = 256 * 1024


def require_indices(t: Trace, indices: Tensor, limit: int) -> None:
    """Fails the run unless every index is in `[0, limit)`."""
    t.require(_is_index, indices, limit=limit)


def _is_index(e: Emitter, index: Lanes, *, limit: int) -> Lanes:
    wide = e.cast(index, dtypes.int64)
    return (wide >= 0) & (wide < limit)


def flat_positions(t: Trace, coordinates: Tensor, shape: Sequence[int]) -> Tensor:
    """The row-major position in `shape` of each vector along the last axis; -1 if it is outside."""
    if not shape:
        raise Refusal("the indices have no coordinates")
    columns = [coordinates.along(-1, axis) for axis in range(len(shape))]
    return t.map(_position, *columns, dtype=np.int64, shape=tuple(shape))


def _position(e: Emitter, *coordinates: Lanes, shape: tuple[int, ...]) -> Lanes:
    position = e.cast(coordinates[0], dtypes.int64)
    is_inside = _is_index(e, position, limit=shape[0])
    for coordinate, size in zip(coordinates[1:], shape[1:]):
        position = position * size + e.cast(coordinate, dtypes.int64)
        is_inside &= _is_index(e, coordinate, limit=size)
    return e.select(is_inside, position, -1)


def load_index(f: Builder, indices: Value, position: Int) -> Value:
    return f.cast(f.load(indices + position), I64)


def is_below(f: Builder, index: Value, limit: Int) -> Value:
    """Whether `0 <= index < limit`."""
    return f.cast(index, U64) < limit


def prefetch_rows(
    f: Builder,
    tables: Sequence[Value],
    size: int,
    width: int,
    indices: Value,
    position: Int,
    end: Int,
) -> None:
    """Asks for the row that a later index names, in each table of `size` elements."""
    element = tables[0].type.element
    if size * element.size <= _CACHED_BYTES:
        return
    start = load_index(f, indices, f.min(position + _ROWS_AHEAD, end - 1)) * width
    line = _LINE_BYTES // element.size
    reach = min(width, _MOST_LINES * line)
    for table in tables:
        for skip in sorted({*range(0, reach, line), reach - 1}):  # a row may straddle two lines
            f.prefetch(table + start + skip)


class Failure:
    """A flag that any thread of a kernel may raise, for the kernel to return."""

    def __init__(self, f: Builder) -> None:
        self._f, self._flag = f, f.scratch(I32, 1)
        f.store(0, self._flag)

    def set(self) -> None:
        self._f.atomic_store(1, self._flag, "monotonic")

    def get(self) -> Value:
        return self._f.load(self._flag).ne(0)

"""What the lowerings that take indices share: checks, and the step between axes and positions."""

from __future__ import annotations

import numpy as np

from tfmini_core import dtypes
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import IrTensor
from tfmini_worker.compiler.ir.sizes import Size, Sizes, maximum, product
from tfmini_worker.compiler.tracing.scopes import Unsupported
from tfmini_worker.compiler.tracing.trace import Tracer
from tfmini_worker.numerics.lanes import Emitter, Lanes


def require_indices(t: Tracer, indices: IrTensor, limit: Size) -> None:
    """Fails the run unless every index is in `[0, limit)`."""
    t.require(_is_index, indices, t.from_size(limit))


def require_sorted(t: Tracer, ids: IrTensor, is_strict: bool = False) -> None:
    earlier, later = t.index(ids, slice(-1)), t.index(ids, slice(1, None))
    t.require(lambda e, a, b: a < b if is_strict else a <= b, earlier, later)


def _is_index(e: Emitter, index: Lanes, limit: Lanes) -> Lanes:
    wide = e.cast(index, dtypes.int64)
    return (wide >= 0) & (wide < limit)


def flatten(t: Tracer, x: IrTensor) -> IrTensor:
    return t.reshape(x, (x.size,))


def flat_positions(t: Tracer, coordinates: IrTensor, shape: Sizes) -> IrTensor:
    """The row-major position in `shape` of each vector along the last axis, which is checked."""
    if not shape:
        raise Unsupported("the indices have no coordinates")
    coordinates = t.conform(coordinates, (*coordinates.shape[:-1], len(shape)))
    t.assume_at_least((1 << 63) - 1, product(shape))
    columns = [t.along(coordinates, -1, axis) for axis in range(len(shape))]
    return t.map(_position, *columns, *map(t.from_size, shape))


def _position(e: Emitter, *inputs: Lanes) -> Lanes:
    coordinates, sizes = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
    position = e.like(sizes[0], 0)
    for coordinate, size in zip(coordinates, sizes):
        e.require(_is_index(e, coordinate, size))
        position = position * size + e.cast(coordinate, dtypes.int64)
    return position


def unravel(t: Tracer, positions: IrTensor, shape: Sizes) -> IrTensor:
    """The coordinates of a vector of positions inside `shape`, a row for each."""
    columns = []
    for size in reversed(shape[1:]):
        divisor = t.from_size(maximum(size, 1))
        columns.append(t.map(lambda e, position, size: position % size, positions, divisor))
        positions = t.map(lambda e, position, size: position // size, positions, divisor)
    return t.stack([positions, *columns[::-1]], 1)


def compact(t: Tracer, mask: IrTensor) -> IrTensor:
    """The row-major positions where `mask` holds."""

    def make() -> IrTensor:
        count = t.symbol()
        positions = IrTensor(np.dtype(np.int64), (count.size,))
        t.add(p.Compact(), [flatten(t, mask)], [positions], [count])
        return positions

    return t.memoized(("compact", mask), make)


def length_for(t: Tracer, indices: IrTensor) -> Size:
    """One more than the greatest of a vector of indices, or 0."""
    if indices.known is not None:
        return int(indices.known.max(initial=-1)) + 1
    greatest = t.apply(p.Reduce("max", (0,)), [indices], indices.dtype, ())
    length = t.symbol()
    bounded = t.map(lambda e, x: e.select(x < 0, 0, e.cast(x, dtypes.int64) + 1), greatest)
    t.require(lambda e, length: length >= 0, bounded)
    t.add(p.ToSize(), [bounded], binds=[length])
    return length.size

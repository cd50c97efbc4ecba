"""Lowers the ops on one diagonal of each matrix, and the mask of a band."""

from __future__ import annotations

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.ops.diagonals import band_limits
from tfmini_worker.compiler.ir.program import IrTensor
from tfmini_worker.compiler.ir.sizes import Size, maximum, minimum
from tfmini_worker.compiler.tracing.lowering import lowering
from tfmini_worker.compiler.tracing.lowerings.gathering import gather
from tfmini_worker.compiler.tracing.lowerings.slicing import padded
from tfmini_worker.compiler.tracing.scopes import InvalidInputs, Unsupported
from tfmini_worker.compiler.tracing.trace import Tracer
from tfmini_worker.numerics.lanes import Emitter, Lanes


@lowering("MatrixDiagV3", static=[1, 2, 3])
def from_diagonal(
    t: Tracer, diagonal: IrTensor, k: Array, rows: Array, columns: Array, padding: IrTensor
) -> IrTensor:
    offset, (*batch, length) = _offset(k, padding), diagonal.shape
    least = length + max(-offset, 0), length + max(offset, 0)
    shape = [own if n == -1 else n.item() for own, n in zip(least, (rows, columns))]
    if rows == columns == -1:
        shape = [length + abs(offset)] * 2
    for size in shape:
        t.assume_at_least(size)
    return set_diagonal(t, t.broadcast(padding, (*batch, *shape)), diagonal, k)


@lowering("MatrixDiagPartV3", static=[1])
def diagonal_part(t: Tracer, x: IrTensor, k: Array, padding: IrTensor) -> IrTensor:
    offset, (*batch, rows, columns) = _offset(k, padding), x.shape
    first, step = (
        t.from_size(offset if offset >= 0 else -offset * columns),
        t.from_size(columns + 1),
    )
    steps = t.iota(_length(t, x, offset))
    places = t.map(lambda e, i, first, step: first + i * step, steps, first, step)
    return gather(t, t.reshape(x, (*batch, rows * columns)), places, axis=-1)


@lowering("MatrixSetDiagV3", static=[2])
def set_diagonal(t: Tracer, x: IrTensor, diagonal: IrTensor, k: Array) -> IrTensor:
    offset, (*batch, rows, _) = _offset(k), x.shape
    length, above = _length(t, x, offset), max(-offset, 0)
    margins = [*[(0, 0)] * len(batch), (above, rows - above - length)]
    by_row = padded(t, t.conform(diagonal, (*batch, length)), margins)
    return t.map(
        lambda e, x, new, row, column: e.select((column - row).eq(offset), new, x),
        x,
        t.reshape(by_row, (*batch, rows, 1)),
        *_rows_and_columns(t, x),
    )


@lowering("MatrixBandPart")
def band_part(t: Tracer, x: IrTensor, num_lower: IrTensor, num_upper: IrTensor) -> IrTensor:
    rows, columns = x.shape[-2:]
    lower, upper = t.size(num_lower), t.size(num_upper)
    t.assume_at_least(rows, lower)
    t.assume_at_least(columns, upper)
    limits = (t.from_size(maximum(n, -1), np.int32) for n in (lower, upper))
    return t.map(_in_band, x, *_rows_and_columns(t, x), *limits)


def _in_band(e: Emitter, x: Lanes, row: Lanes, column: Lanes, lower: Lanes, upper: Lanes) -> Lanes:
    is_inside = ((lower < 0) | (row - column <= lower)) & ((upper < 0) | (column - row <= upper))
    return e.select(is_inside, x, 0)


def _rows_and_columns(t: Tracer, x: IrTensor) -> tuple[IrTensor, IrTensor]:
    rows, columns = (t.iota(size, np.int32) for size in x.shape[-2:])
    return t.index(rows, slice(None), None), columns


def _offset(k: Array, padding: IrTensor | None = None) -> int:
    """How far the diagonal is above the main one."""
    low, high = band_limits(k)
    if low != high:
        raise Unsupported("it takes several diagonals")
    if padding and padding.rank:
        raise InvalidInputs("the padding is not a scalar")
    return low


def _length(t: Tracer, x: IrTensor, offset: int) -> Size:
    """Only the main diagonal may be empty."""
    rows, columns = x.shape[-2:]
    length = minimum(rows - max(-offset, 0), columns - max(offset, 0))
    if offset:
        t.assume_at_least(columns if offset > 0 else rows, abs(offset) + 1)
    return length

"""Diagonals and bands of matrices. The schemas' module says how a band is packed."""

from typing import Any

import numpy as np

from tfmini_core import shapes
from tfmini_core.dtypes import Array
from tfmini_core.ops.diagonals import band_limits, packed_shape, unpacked_shape
from tfmini_worker.registry import kernel


def _cells(matrices: Array, k: Array, align: str) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The band's cells as an index into the matrices, and as one into the packed band."""
    low, high = band_limits(k)
    rows, columns = matrices.shape[-2:]
    longest = packed_shape(rows, columns, low, high)[-1]
    assert longest is not None
    diagonals = np.arange(high, low - 1, -1)
    first_row, first_column = np.maximum(-diagonals, 0), np.maximum(diagonals, 0)
    lengths = np.minimum(rows - first_row, columns - first_column)
    above, below = (side == "RIGHT" for side in align.split("_"))
    starts = np.where(diagonals >= 0, above, below) * (longest - lengths)
    which, step = np.nonzero(np.arange(longest) < lengths[:, None])
    in_band = (step,) if low == high else (which, starts[which] + step)
    return (..., first_row[which] + step, first_column[which] + step), (..., *in_band)


def _filled(shape: shapes.Dims, padding: Array) -> Array:
    assert shapes.is_known(shape)
    shapes.with_rank(padding.shape, 0, "the shape of `padding_value`")
    return np.full(shape, padding, padding.dtype)


@kernel("MatrixDiagV3")
def from_band(
    band: Array, k: Array, rows: Array, columns: Array, padding: Array, *, align: str
) -> Array:
    shape = unpacked_shape(band.shape, *band_limits(k), rows.item(), columns.item())
    result = _filled(shape, padding)
    in_matrix, in_band = _cells(result, k, align)
    result[in_matrix] = band[in_band]
    return result


@kernel("MatrixDiagPartV3")
def to_band(x: Array, k: Array, padding: Array, *, align: str) -> Array:
    band = _filled(x.shape[:-2] + packed_shape(x.shape[-2], x.shape[-1], *band_limits(k)), padding)
    in_matrix, in_band = _cells(x, k, align)
    band[in_band] = x[in_matrix]
    return band


@kernel("MatrixSetDiagV3")
def set_band(x: Array, band: Array, k: Array, *, align: str) -> Array:
    result = x.copy()
    in_matrix, in_band = _cells(x, k, align)
    result[in_matrix] = band[in_band]
    return result


@kernel("MatrixBandPart")
def band_part(x: Array, num_lower: Array, num_upper: Array) -> Array:
    shapes.with_rank_at_least(x.shape, 2, "the shape of the input")
    (rows, columns), lower, upper = x.shape[-2:], num_lower.item(), num_upper.item()
    if lower > rows or upper > columns:
        raise ValueError(
            f"num_lower and num_upper must be at most {rows} and {columns}, "
            f"but are {lower} and {upper}"
        )
    diagonal = np.arange(columns) - np.arange(rows)[:, None]
    inside = ((lower < 0) | (-diagonal <= lower)) & ((upper < 0) | (diagonal <= upper))
    return np.where(inside, x, np.array(b"" if x.dtype == object else 0, x.dtype))


@kernel("Diag")
def diag(diagonal: Array) -> Array:
    return np.diag(diagonal.ravel()).reshape(diagonal.shape * 2)


@kernel("DiagPart")
def diag_part(x: Array) -> Array:
    side = int(np.prod(x.shape[: x.ndim // 2]))
    return x.reshape(side, side).diagonal().reshape(x.shape[: x.ndim // 2])

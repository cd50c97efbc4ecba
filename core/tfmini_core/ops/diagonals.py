"""Diagonals and bands of matrices.

Diagonal k is k places above the main one. A band of diagonals [low, high] is packed as a matrix
with the highest in its first row, or as a vector if it is only one.
"""

from tfmini_core import dtypes, shapes
from tfmini_core.attrs import Attr, one_of
from tfmini_core.dtypes import INDICES, NUMBERS, Array, DType
from tfmini_core.ops.linalg import split_matrices
from tfmini_core.schema import ShapeContext, define
from tfmini_core.shapes import Dim, Dims, Shape

_ALIGN = {
    "align": one_of("LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT", default="RIGHT_LEFT")
}


def band_limits(k: Array) -> tuple[int, int]:
    if k.ndim > 1 or k.size not in (1, 2) or k.flat[0] > k.flat[-1]:
        raise ValueError(f"k must be one diagonal or a pair (low, high), but is {k.tolist()}")
    return int(k.flat[0]), int(k.flat[-1])


def packed_shape(rows: Dim, columns: Dim, low: int, high: int) -> Dims:
    length = None
    if rows is not None and columns is not None:
        if any(k and not -rows < k < columns for k in (low, high)):
            raise ValueError(f"a {rows} by {columns} matrix lacks the diagonals {low} to {high}")
        length = min(rows + min(high, 0), columns - max(low, 0))
    return (length,) if low == high else (high - low + 1, length)


def unpacked_shape(packed: Dims, low: int, high: int, rows: int, columns: int) -> Dims:
    """The matrices that hold a packed band. A size of -1 is as small as it can be."""
    band_rank = 1 if low == high else 2
    shapes.with_rank_at_least(packed, band_rank, "the shape of `diagonal`")
    batch, length = packed[:-band_rank], packed[-1]
    if length is None:
        return *batch, None if rows == -1 else rows, None if columns == -1 else columns
    least_rows, least_columns = length - min(high, 0), length + max(low, 0)
    if rows == columns == -1:
        rows = columns = max(least_rows, least_columns)
    rows, columns = least_rows if rows == -1 else rows, least_columns if columns == -1 else columns
    needed = packed_shape(rows, columns, low, high)
    shapes.merge(packed[-band_rank:], needed, "the shapes of the band given and the band needed")
    return *batch, rows, columns


def _matrix_diag(c: ShapeContext) -> Shape:
    packed, k, rows, columns = c.inputs[0], c.value(1), c.scalar(2), c.scalar(3)
    if packed is None or k is None or rows is None or columns is None:
        return None
    return unpacked_shape(packed, *band_limits(k), rows, columns)


def _band_of_input(c: ShapeContext, k: Array | None) -> Shape:
    batch, rows, columns = split_matrices(c.inputs[0])
    return (
        None
        if k is None
        else shapes.concatenate(batch, packed_shape(rows, columns, *band_limits(k)))
    )


def _set_diag(c: ShapeContext) -> Shape:
    shapes.merge(
        _band_of_input(c, c.value(2)), c.inputs[1], "the shapes of the old and new diagonals"
    )
    return c.inputs[0]


def _diag(c: ShapeContext) -> Shape:
    shape = shapes.with_rank_at_least(c.inputs[0], 1, "the shape of `diagonal`")
    return shapes.concatenate(shape, shape)


def _diag_part(c: ShapeContext) -> Shape:
    shape = c.inputs[0]
    if shape is None:
        return None
    if not shape or len(shape) % 2:
        raise ValueError(f"the rank must be even and not 0, but the shape is {shapes.show(shape)}")
    return shapes.merge(
        shape[: len(shape) // 2], shape[len(shape) // 2 :], "the shape's two halves"
    )


define("Diag", "diagonal: T -> output: T", _diag, {"T": NUMBERS})
define("DiagPart", "input: T -> diagonal: T", _diag_part, {"T": NUMBERS})
define(
    "MatrixDiagV3",
    "diagonal: T, k: int32, num_rows: int32, num_cols: int32, padding_value: T -> output: T",
    _matrix_diag,
    _ALIGN,
)
define(
    "MatrixDiagPartV3",
    "input: T, k: int32, padding_value: T -> diagonal: T",
    lambda c: _band_of_input(c, c.value(1)),
    _ALIGN,
)
define("MatrixSetDiagV3", "input: T, diagonal: T, k: int32 -> output: T", _set_diag, _ALIGN)
define(
    "MatrixBandPart",
    "input: T, num_lower: Tindex, num_upper: Tindex -> band: T",
    lambda c: c.inputs[0],
    {"Tindex": Attr(DType, dtypes.int64, INDICES)},
)

"""Linear algebra on batches of matrices, which fill the last two axes."""

from tfmini_core import shapes
from tfmini_core.dtypes import COMPLEX, FLOATS, REALS
from tfmini_core.schema import ShapeContext, ShapeRule, define
from tfmini_core.shapes import Dim, Shape

_INEXACT = FLOATS | COMPLEX


def split_matrices(shape: Shape, what: str = "the input") -> tuple[Shape, Dim, Dim]:
    """The batch's shape, the rows and the columns."""
    shapes.with_rank_at_least(shape, 2, f"the shape of {what}")
    return (None, None, None) if shape is None else (shape[:-2], shape[-2], shape[-1])


def _split_squares(shape: Shape) -> tuple[Shape, Dim]:
    batch, rows, columns = split_matrices(shape)
    return batch, shapes.merge_dim(rows, columns, "a square matrix's rows and columns")


def _squares(c: ShapeContext) -> Shape:
    batch, size = _split_squares(c.inputs[0])
    return shapes.concatenate(batch, (size, size))


def _solution(square: bool, broadcasts: bool) -> ShapeRule:
    def rule(c: ShapeContext) -> Shape:
        batch, rows, columns = split_matrices(_squares(c) if square else c.inputs[0])
        rhs_batch, rhs_rows, count = split_matrices(c.inputs[1], "`rhs`")
        rows = shapes.merge_dim(rows, rhs_rows, "the rows of `matrix` and of `rhs`")
        if broadcasts:
            batch = shapes.broadcast(batch, rhs_batch)
        else:
            batch = shapes.merge(batch, rhs_batch, "the batch shapes of `matrix` and `rhs`")
        return shapes.concatenate(batch, (rows if square else columns, count))

    return rule


def _smaller(rows: Dim, columns: Dim) -> Dim:
    return None if rows is None or columns is None else min(rows, columns)


def _qr(c: ShapeContext) -> list[Shape]:
    batch, rows, columns = split_matrices(c.inputs[0])
    inner = rows if c.attrs["full_matrices"] else _smaller(rows, columns)
    return [shapes.concatenate(batch, part) for part in ((rows, inner), (inner, columns))]


def _svd(c: ShapeContext) -> list[Shape]:
    batch, rows, columns = split_matrices(c.inputs[0])
    count = _smaller(rows, columns)
    vectors = [
        shapes.concatenate(batch, (size, size if c.attrs["full_matrices"] else count))
        for size in (rows, columns)
    ]
    return [
        shapes.concatenate(batch, (count,)),
        *(vectors if c.attrs["compute_uv"] else [(0,)] * 2),
    ]


def _eigen(c: ShapeContext) -> list[Shape]:
    batch, size = _split_squares(c.inputs[0])
    return [shapes.concatenate(batch, (size,)), _squares(c) if c.attrs["compute_v"] else (0,)]


def _cross(c: ShapeContext) -> Shape:
    shape = shapes.with_rank_at_least(shapes.merge(c.inputs[0], c.inputs[1]), 1)
    if shape is not None:
        shapes.merge_dim(shape[-1], 3, "the last dimension and 3")
    return shape


def _batch(c: ShapeContext) -> Shape:
    return _split_squares(c.inputs[0])[0]


_T = {"T": _INEXACT}
define("MatrixInverse", "input: T -> output: T", _squares, {"adjoint": False, **_T})
define("MatrixDeterminant", "input: T -> output: T", _batch, _T)
define("LogMatrixDeterminant", "input: T -> sign: T, log_abs_determinant: T", _batch, _T)
define("Cholesky", "input: T -> output: T", _squares, _T)
define(
    "MatrixSolve",
    "matrix: T, rhs: T -> output: T",
    _solution(square=True, broadcasts=False),
    {"adjoint": False, **_T},
)
define(
    "MatrixTriangularSolve",
    "matrix: T, rhs: T -> output: T",
    _solution(square=True, broadcasts=True),
    {"lower": True, "adjoint": False, **_T},
)
define(
    "MatrixSolveLs",
    "matrix: T, rhs: T, l2_regularizer: float64 -> output: T",
    _solution(square=False, broadcasts=False),
    {"fast": True, **_T},
)
define("Qr", "input: T -> q: T, r: T", _qr, {"full_matrices": False, **_T})
define(
    "Svd", "input: T -> s: T, u: T, v: T", _svd, {"compute_uv": True, "full_matrices": False, **_T}
)
define("SelfAdjointEigV2", "input: T -> e: T, v: T", _eigen, {"compute_v": True, **_T})
define("Cross", "a: T, b: T -> product: T", _cross, {"T": REALS})

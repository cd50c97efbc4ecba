"""Building matrices and taking them apart: diagonals, bands, transposes and traces."""

from typing import Any

from tfmini.framework.build import TensorLike, build_op, convert_to_tensor, op_scope
from tfmini.framework.gradient_rules import gradient
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.dense import array, math
from tfmini_core import dtypes, shapes

__all__ = [
    "cross", "diag", "diag_part", "eye", "matrix_band_part", "matrix_diag", "matrix_diag_part",
    "matrix_set_diag", "matrix_transpose", "trace",
]  # fmt: skip


def diag(diagonal: TensorLike, name: str | None = None) -> Tensor:
    """A tensor of twice the rank, with `diagonal[i, ...]` at `[i, ..., i, ...]` and 0 elsewhere."""
    return build_op("Diag", diagonal, name=name)


@gradient("Diag")
def _diag_grad(op: Operation, g: Tensor) -> Tensor:
    return diag_part(g)


def diag_part(input: TensorLike, name: str | None = None) -> Tensor:
    """The inverse of `diag`."""
    return build_op("DiagPart", input, name=name)


@gradient("DiagPart")
def _diag_part_grad(op: Operation, g: Tensor) -> Tensor:
    return diag(g)


def _padding(value: TensorLike, like: Tensor) -> TensorLike:
    return bool(value) if like.dtype.is_bool and isinstance(value, int) else value


def matrix_diag(
    diagonal: TensorLike,
    name: str | None = "diag",
    k: TensorLike = 0,
    num_rows: TensorLike = -1,
    num_cols: TensorLike = -1,
    padding_value: TensorLike = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Matrices with the given diagonal `k`, or with the band of diagonals `k[0]` to `k[1]`."""
    band = convert_to_tensor(diagonal, name="diagonal")
    padding = _padding(padding_value, band)
    return build_op("MatrixDiagV3", band, k, num_rows, num_cols, padding, align=align, name=name)


@gradient("MatrixDiagV3")
def _matrix_diag_grad(op: Operation, g: Tensor) -> tuple[Tensor | None, ...]:
    return matrix_diag_part(g, k=op.inputs[1], align=op.attrs["align"]), None, None, None, None


def matrix_diag_part(
    input: TensorLike,
    name: str | None = "diag_part",
    k: TensorLike = 0,
    padding_value: TensorLike = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Each matrix's diagonal `k`, or its band of diagonals `k[0]` to `k[1]`."""
    x = convert_to_tensor(input, name="input")
    return build_op("MatrixDiagPartV3", x, k, _padding(padding_value, x), align=align, name=name)


@gradient("MatrixDiagPartV3")
def _matrix_diag_part_grad(op: Operation, g: Tensor) -> tuple[Tensor, None, None]:
    x, k, _ = op.inputs
    return matrix_set_diag(array.zeros_like(x), g, k=k, align=op.attrs["align"]), None, None


def matrix_set_diag(
    input: TensorLike,
    diagonal: TensorLike,
    name: str | None = "set_diag",
    k: TensorLike = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """The matrices with their diagonal `k`, or their band `k[0]` to `k[1]`, replaced."""
    return build_op("MatrixSetDiagV3", input, diagonal, k, align=align, name=name)


@gradient("MatrixSetDiagV3")
def _matrix_set_diag_grad(op: Operation, g: Tensor) -> tuple[Tensor, Tensor, None]:
    (_, band, k), align = op.inputs, op.attrs["align"]
    cleared = matrix_set_diag(g, array.zeros_like(band), k=k, align=align)
    return cleared, matrix_diag_part(g, k=k, align=align), None


def matrix_band_part(
    input: TensorLike, num_lower: TensorLike, num_upper: TensorLike, name: str | None = None
) -> Tensor:
    """Keeps so many diagonals below and above the main one (-1 for all), and zeroes the rest."""
    return build_op("MatrixBandPart", input, num_lower, num_upper, name=name)


@gradient("MatrixBandPart")
def _matrix_band_part_grad(op: Operation, g: Tensor) -> tuple[Tensor, None, None]:
    return matrix_band_part(g, op.inputs[1], op.inputs[2]), None, None


def matrix_transpose(
    a: TensorLike, name: str | None = "matrix_transpose", conjugate: bool = False
) -> Tensor:
    """Swaps the last two axes."""
    with op_scope(name, "matrix_transpose", [a]):
        a = convert_to_tensor(a, name="a")
        shape = shapes.with_rank_at_least(a.static_shape, 2, "the shape of a batch of matrices")
        order: TensorLike
        if shape is None:
            rank = array.rank(a)
            order = array.concat([array.range(rank - 2), [rank - 1, rank - 2]], 0)
        else:
            order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        return array.transpose(math.conj(a) if conjugate else a, order)


def adjoint(matrix: TensorLike, name: str | None = None) -> Tensor:
    """The conjugate transpose of each matrix."""
    return matrix_transpose(matrix, name or "adjoint", conjugate=True)


def trace(x: TensorLike, name: str | None = None) -> Tensor:
    """The sum of each matrix's main diagonal."""
    with op_scope(name, "Trace", [x]) as scope:
        return math.reduce_sum(matrix_diag_part(x), -1, name=scope)


def eye(
    num_rows: TensorLike,
    num_columns: TensorLike = None,
    batch_shape: TensorLike = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """An identity matrix, or a batch of them."""
    with op_scope(name, "eye", [num_rows, num_columns, batch_shape]):
        rows = math.cast(num_rows, dtypes.int32)
        columns = rows if num_columns is None else math.cast(num_columns, dtypes.int32)
        sizes = [] if batch_shape is None else batch_shape
        batch = math.cast(convert_to_tensor(sizes, preferred_dtype=dtypes.int32), dtypes.int32)
        ones = array.ones(array.concat([batch, [math.minimum(rows, columns)]], 0), dtype)
        return matrix_set_diag(array.zeros(array.concat([batch, [rows, columns]], 0), dtype), ones)


def matvec(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Each matrix of `a` times the vector in `b`. The `is_sparse` hints change nothing."""
    with op_scope(name, "MatVec", [a, b]):
        a = convert_to_tensor(a, name="a")
        column = array.expand_dims(convert_to_tensor(b, a.dtype, "b"), -1)
        return array.squeeze(math.matmul(a, column, transpose_a, adjoint_a=adjoint_a), [-1])


def cross(a: TensorLike, b: TensorLike, name: str | None = None) -> Tensor:
    """The cross products of the 3-vectors along the last axis."""
    return build_op("Cross", a, b, name=name)


@gradient("Cross")
def _cross_grad(op: Operation, g: Tensor) -> tuple[Tensor, Tensor]:
    a, b = op.inputs
    return cross(b, g), cross(g, a)


def static_size(x: Tensor, purpose: str) -> tuple[int, int]:
    """The rows and columns of matrices, for a formula that depends on which is larger."""
    rows, columns = (x.static_shape or (None, None))[-2:]
    if rows is None or columns is None:
        raise NotImplementedError(
            f"{purpose} needs the size of the matrices in '{x.name}', whose shape is {x.shape}; "
            "give it with set_shape"
        )
    return rows, columns

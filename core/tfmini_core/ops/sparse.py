"""Ops on sparse tensors, each of which is three inputs: its indices, values and dense shape."""

from tfmini_core import dtypes, shapes
from tfmini_core.ops.array_shaping import INDEX64, checked_sizes, vector
from tfmini_core.schema import ShapeContext, define
from tfmini_core.shapes import Dim, Shape


def entries_and_rank(indices: Shape, values: Shape, dense_shape: Shape) -> tuple[Dim, Dim]:
    """Checks that three shapes can be those of one sparse tensor."""
    count, rank = shapes.with_rank(indices, 2, "the indices of a sparse tensor")
    (length,) = shapes.with_rank(values, 1, "the values of a sparse tensor")
    (axes,) = shapes.with_rank(dense_shape, 1, "the dense_shape of a sparse tensor")
    return (
        shapes.merge_dim(count, length, "the numbers of indices and values"),
        shapes.merge_dim(rank, axes, "the lengths of an index and of dense_shape"),
    )


def _operand(c: ShapeContext, start: int = 0) -> tuple[Dim, Dim]:
    return entries_and_rank(*c.inputs[start : start + 3])


def _result(rank: Dim, count: Dim = None) -> list[Shape]:
    return [(count, rank), (count,), (rank,)]


def _to_dense(c: ShapeContext) -> Shape:
    indices, _, values, default = c.inputs
    shapes.with_rank(default, 0, "default_value")
    shape = checked_sizes(vector(c, 1, "output_shape"))
    if indices is not None:
        if len(indices) > 2:
            raise ValueError(f"the indices must have rank 2 or less, not {len(indices)}")
        count, rank = (*indices, 1, 1)[:2]
        entries_and_rank((count, rank), values or (count,), c.inputs[1])
    return shape


def _matmul(c: ShapeContext) -> Shape:
    shapes.merge_dim(_operand(c)[1], 2, "the rank of the sparse matrix and 2")
    a, b = c.integers(2) or (None, None), shapes.with_rank(c.inputs[3], 2, "the dense matrix")
    rows, inner = a[::-1] if c.attrs["adjoint_a"] else a
    length, columns = b[::-1] if c.attrs["adjoint_b"] else b
    shapes.merge_dim(inner, length, "the inner dimensions of the matrices")
    return (rows, columns)


def _dense_add(c: ShapeContext) -> Shape:
    _operand(c)
    return shapes.merge(c.inputs[3], c.integers(2), "the shapes of the dense and sparse tensors")


def _union(c: ShapeContext) -> list[Shape]:
    return _result(shapes.merge_dim(_operand(c)[1], _operand(c, 3)[1], "the ranks"))


def _add_grad(c: ShapeContext) -> list[Shape]:
    entries_and_rank(c.inputs[3], c.inputs[0], None)
    return [shapes.with_rank(indices, 2, "the indices")[:1] for indices in c.inputs[1:3]]


def _same_entries(c: ShapeContext) -> Shape:
    return _operand(c)[:1]


def _reorder(c: ShapeContext) -> list[Shape]:
    count, rank = _operand(c)
    return _result(rank, count)[:2]


def _reshape(c: ShapeContext) -> list[Shape]:
    count, _ = entries_and_rank(c.inputs[0], None, c.inputs[1])
    (rank,) = shapes.with_rank(c.inputs[2], 1, "the new shape")
    return [(count, rank), (rank,)]


def _concat(c: ShapeContext) -> list[Shape]:
    number = c.attrs["N"]
    counts, rank = [], None
    for part in range(number):
        count, its_rank = entries_and_rank(*c.inputs[part::number])
        counts.append(count)
        rank = shapes.merge_dim(rank, its_rank, "the ranks")
    return _result(rank, shapes.total(counts))


def _split(c: ShapeContext) -> list[Shape]:
    return [shape for shape in _result(_operand(c, 1)[1]) for _ in range(c.attrs["num_split"])]


def _slice(c: ShapeContext) -> list[Shape]:
    rank = _operand(c)[1]
    for bound in c.inputs[3:]:
        shapes.merge(bound, (rank,), "the shapes of start, size and dense_shape")
    return _result(rank)


def _fill_empty_rows(c: ShapeContext) -> list[Shape]:
    count, rank = _operand(c)
    shapes.with_rank(c.inputs[3], 0, "default_value")
    if rank == 0:
        raise ValueError("a sparse tensor of rank 0 has no rows")
    return [(None, rank), (None,), (c.integers(2) or (None,))[:1], (count,)]


def _slice_grad(c: ShapeContext) -> Shape:
    _, rank = entries_and_rank(c.inputs[3], c.inputs[0], c.inputs[2])
    count, length = shapes.with_rank(c.inputs[1], 2, "input_indices")
    shapes.merge_dim(length, rank, "the lengths of an input's index and an output's")
    return (count,)


def _fill_empty_rows_grad(c: ShapeContext) -> list[Shape]:
    shapes.with_rank(c.inputs[1], 1, "grad_values")
    return [shapes.with_rank(c.inputs[0], 1, "reverse_index_map"), ()]


def _reduce(c: ShapeContext) -> Shape:
    _operand(c)
    shape, axes = c.integers(2), c.value(3)
    if shape is None or axes is None:
        return None
    reduced = {shapes.normalize_axis(int(axis), len(shape)) for axis in axes.flat}
    if c.attrs["keep_dims"]:
        return tuple(1 if axis in reduced else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in reduced)


def _reduce_to_sparse(c: ShapeContext) -> list[Shape]:
    shape = _reduce(c)
    return _result(None if shape is None else len(shape))


def _edit_distance(c: ShapeContext) -> Shape:
    rank = shapes.merge_dim(_operand(c)[1], _operand(c, 3)[1], "the ranks")
    if rank is not None and rank < 2:
        raise ValueError(f"the sequences must have rank 2 or more, but have rank {rank}")
    first, second = c.integers(2), c.integers(5)
    if first is None or second is None:
        return None
    return tuple(None if a is None or b is None else max(a, b) for a, b in zip(first, second))[:-1]


def _ports(prefix: str, shape: str = "shape") -> str:
    return f"{prefix}indices: int64, {prefix}values: T, {prefix}{shape}: int64"


_NUMBERS = {"T": dtypes.NUMBERS}
_ENTRIES = "output_indices: int64, output_values: T"

define(
    "SparseToDense",
    "sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, default_value: T"
    " -> dense: T",
    _to_dense,
    {"validate_indices": True, "Tindices": dtypes.INDICES},
)
define(
    "SparseTensorDenseMatMul",
    "a_indices: Tindices, a_values: T, a_shape: int64, b: T -> product: T",
    _matmul,
    {**_NUMBERS, "Tindices": INDEX64, "adjoint_a": False, "adjoint_b": False},
)
define(
    "SparseTensorDenseAdd",
    "a_indices: Tindices, a_values: T, a_shape: Tindices, b: T -> output: T",
    _dense_add,
    {**_NUMBERS, "Tindices": dtypes.INDICES},
)
define(
    "SparseAdd",
    f"{_ports('a_')}, {_ports('b_')}, thresh: Treal -> {_ports('sum_')}",
    _union,
    {**_NUMBERS, "Treal": dtypes.REALS},
)
define(
    "SparseAddGrad",
    "backprop_val_grad: T, a_indices: int64, b_indices: int64, sum_indices: int64"
    " -> a_val_grad: T, b_val_grad: T",
    _add_grad,
    _NUMBERS,
)
for _name in ("Maximum", "Minimum"):
    define(
        f"SparseSparse{_name}",
        f"{_ports('a_')}, {_ports('b_')} -> {_ENTRIES}",
        lambda c: _union(c)[:2],
        {"T": dtypes.REALS},
    )
for _name in ("Add", "Mul", "Div"):
    define(
        f"SparseDenseCwise{_name}",
        f"{_ports('sp_')}, dense: T -> output: T",
        _same_entries,
        _NUMBERS,
        method=_name,
    )
define("SparseSoftmax", f"{_ports('sp_')} -> output: T", _same_entries, {"T": dtypes.FLOATS})
for _name, _types in (("Sum", dtypes.NUMBERS), ("Max", dtypes.REALS)):
    _inputs, _attrs = (
        f"{_ports('input_')}, reduction_axes: int32",
        {"T": _types, "keep_dims": False},
    )
    define(f"SparseReduce{_name}", f"{_inputs} -> output: T", _reduce, _attrs, method=_name)
    define(
        f"SparseReduce{_name}Sparse",
        f"{_inputs} -> {_ports('output_')}",
        _reduce_to_sparse,
        _attrs,
        method=_name,
    )

define("SparseReorder", f"{_ports('input_')} -> {_ENTRIES}", _reorder)
define(
    "SparseReshape",
    "input_indices: int64, input_shape: int64, new_shape: int64"
    " -> output_indices: int64, output_shape: int64",
    _reshape,
)
define(
    "SparseConcat",
    f"indices: N*int64, values: N*T, shapes: N*int64 -> {_ports('output_')}",
    _concat,
    {"concat_dim": int},
)
define(
    "SparseSplit",
    f"split_dim: int64, {_ports('')} -> output_indices: num_split*int64,"
    " output_values: num_split*T, output_shape: num_split*int64",
    _split,
)
define("SparseSlice", f"{_ports('')}, start: int64, size: int64 -> {_ports('output_')}", _slice)
define(
    "SparseFillEmptyRows",
    f"{_ports('', 'dense_shape')}, default_value: T"
    f" -> {_ENTRIES}, empty_row_indicator: bool, reverse_index_map: int64",
    _fill_empty_rows,
)
# TensorFlow's client builds these two. Ours uses plain ops, which can be differentiated again.
define(
    "SparseSliceGrad",
    "backprop_val_grad: T, input_indices: int64, input_start: int64, output_indices: int64"
    " -> val_grad: T",
    _slice_grad,
    _NUMBERS,
)
define(
    "SparseFillEmptyRowsGrad",
    "reverse_index_map: int64, grad_values: T -> d_values: T, d_default_value: T",
    _fill_empty_rows_grad,
    _NUMBERS,
)
define(
    "EditDistance",
    f"{_ports('hypothesis_')}, {_ports('truth_')} -> output: float32",
    _edit_distance,
    {"normalize": True},
)

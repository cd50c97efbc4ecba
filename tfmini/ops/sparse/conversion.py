"""Between sparse tensors and dense ones."""

from __future__ import annotations

from typing import Any

from tfmini.framework.build import (
    TensorLike,
    build_op,
    convert_to_tensor,
    op_scope,
    register_tensor_conversion_function,
)
from tfmini.framework.gradient_rules import gradient
from tfmini.framework.indexed_slices import IndexedSlices
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.dense import array, math
from tfmini.ops.sparse import structure
from tfmini.ops.sparse.tensor import SparseTensor, as_sparse
from tfmini_core import dtypes

__all__ = [
    "sparse_mask",
    "sparse_merge",
    "sparse_tensor_to_dense",
    "sparse_to_dense",
    "sparse_to_indicator",
]


def _refuse_to_densify(value: SparseTensor, dtype: Any, name: str | None, as_ref: bool) -> Tensor:
    raise TypeError(
        f"'{value.values.name}' is a SparseTensor, and this op takes dense tensors; "
        "use an op of tf.sparse, or tf.sparse.to_dense"
    )


register_tensor_conversion_function(SparseTensor, _refuse_to_densify)


def sparse_to_dense(
    sparse_indices: TensorLike,
    output_shape: TensorLike,
    sparse_values: TensorLike,
    default_value: TensorLike = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """`default_value` everywhere but at the indices. Validation wants them sorted and distinct."""
    inputs = (sparse_indices, output_shape, sparse_values, default_value)
    return build_op("SparseToDense", *inputs, validate_indices=validate_indices, name=name)


@gradient("SparseToDense")
def _to_dense_grad(op: Operation, g: Tensor) -> tuple[None, None, Tensor, Tensor]:
    indices, dense_shape, values, _ = op.inputs
    if indices.shape.rank != 2:
        indices = array.reshape(indices, [-1, array.size(dense_shape)])
    present = array.gather_nd(g, indices)
    absent = math.reduce_sum(g) - math.reduce_sum(present)
    return None, None, math.reduce_sum(present) if values.shape.rank == 0 else present, absent


def sparse_tensor_to_dense(
    sp_input: Any,
    default_value: TensorLike = None,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """The dense tensor, with `default_value` (zero or "") where there is no entry."""
    x = as_sparse(sp_input)
    with x.graph.as_default():
        default = array.zeros([], x.dtype) if default_value is None else default_value
    dense = sparse_to_dense(x.indices, x.dense_shape, x.values, default, validate_indices, name)
    dense.set_shape(x.shape)
    return dense


def from_dense(tensor: TensorLike, name: str | None = None) -> SparseTensor:
    """The elements that are not zero or ""."""
    with op_scope(name, "dense_to_sparse", [tensor]):
        tensor = convert_to_tensor(tensor)
        indices = math.where(math.not_equal(tensor, array.zeros([], tensor.dtype)))
        dense_shape = array.shape(tensor, out_type=dtypes.int64)
        return SparseTensor(indices, array.gather_nd(tensor, indices), dense_shape)


def eye(
    num_rows: TensorLike,
    num_columns: TensorLike = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> SparseTensor:
    """A sparse identity matrix."""
    with op_scope(name, "eye", [num_rows, num_columns]):
        rows = math.cast(num_rows, dtypes.int64)
        columns = rows if num_columns is None else math.cast(num_columns, dtypes.int64)
        diagonal = array.range(math.minimum(rows, columns))
        indices = array.stack([diagonal, diagonal], axis=1)
        return SparseTensor(indices, array.ones_like(diagonal, dtype), [rows, columns])


def sparse_merge(
    sp_ids: Any,
    sp_values: Any,
    vocab_size: TensorLike,
    name: str | None = None,
    already_sorted: bool = False,
) -> SparseTensor:
    """Puts each value at its id along the last axis. Lists of ids and sizes give several axes."""
    several = isinstance(sp_ids, list) or type(sp_ids) is tuple
    ids = [as_sparse(each) for each in (sp_ids if several else [sp_ids])]
    sizes = list(vocab_size) if several else [vocab_size]
    if len(ids) != len(sizes):
        raise ValueError(f"{len(ids)} sets of ids need as many sizes, but there are {len(sizes)}")
    with op_scope(name, "SparseMerge", ids):
        columns = [math.cast(each.values, dtypes.int64)[:, None] for each in ids]
        sizes = [math.cast(size, dtypes.int64) for size in sizes]
        merged = SparseTensor(
            array.concat([ids[0].indices[:, :-1], *columns], 1),
            as_sparse(sp_values).values,
            array.concat([ids[0].dense_shape[:-1], sizes], 0),
        )
        return merged if already_sorted else structure.sparse_reorder(merged)


def sparse_to_indicator(sp_input: Any, vocab_size: TensorLike, name: str | None = None) -> Tensor:
    """A dense boolean tensor whose last axis, of `vocab_size`, is true at each id present."""
    ids = as_sparse(sp_input)
    with op_scope(name, "SparseToIndicator", [ids]) as scope:
        flags = ids.with_values(array.ones_like(ids.values, dtypes.bool))
        merged = sparse_merge(ids, flags, vocab_size, already_sorted=True)
        return sparse_tensor_to_dense(merged, validate_indices=False, name=scope)


def sparse_mask(
    a: IndexedSlices, mask_indices: TensorLike, name: str | None = None
) -> IndexedSlices:
    """The IndexedSlices without the rows at `mask_indices`."""
    with op_scope(name, "sparse_mask", [a, mask_indices]):
        indices, places = array.setdiff1d(a.indices, mask_indices)
        return IndexedSlices(array.gather(a.values, places), indices, a.dense_shape)

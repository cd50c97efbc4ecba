"""Ops that compute with a sparse tensor's values."""

from __future__ import annotations

from typing import Any, Protocol, TypeVar

from tfmini.framework.build import TensorLike, build_op, build_operation, constant, op_scope
from tfmini.framework.gradient_rules import gradient, no_gradient
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.dense import array, joining, math
from tfmini.ops.dense.factories import described, either, name_for
from tfmini.ops.sparse.tensor import SparseTensor, SparseTensorValue, as_sparse
from tfmini_core import dtypes

__all__ = [
    "edit_distance",
    "sparse_add",
    "sparse_maximum",
    "sparse_minimum",
    "sparse_reduce_max",
    "sparse_reduce_max_sparse",
    "sparse_reduce_sum",
    "sparse_reduce_sum_sparse",
    "sparse_softmax",
    "sparse_tensor_dense_matmul",
]

R_co = TypeVar("R_co", covariant=True)

no_gradient("SparseSparseMaximum", "SparseSparseMinimum", "EditDistance")


def _is_sparse(value: Any) -> bool:
    return isinstance(value, SparseTensor | SparseTensorValue)


def sparse_add(a: Any, b: Any, threshold: Any = None, thresh: Any = None) -> Any:
    """The sum, which is sparse if both are. Sums smaller than `threshold` are then dropped."""
    threshold = either(threshold=threshold, thresh=thresh)
    if not _is_sparse(a):
        a, b = b, a
    x = as_sparse(a)
    if not _is_sparse(b):
        return build_op("SparseTensorDenseAdd", *x.components(), b)
    y = as_sparse(b)
    op = build_operation(
        "SparseAdd",
        *x.components(),
        *y.components(),
        0 if threshold is None else threshold,
        Treal=x.dtype.base_dtype.real_dtype,
    )
    total = SparseTensor(*op.outputs)
    total.set_shape(x.shape.merge_with(y.shape))
    return total


@gradient("SparseTensorDenseAdd")
def _dense_add_grad(op: Operation, g: Tensor) -> tuple[None, Tensor, None, Tensor]:
    return None, array.gather_nd(g, op.inputs[0]), None, g


@gradient("SparseAdd")
def _add_grad(op: Operation, *grads: Any) -> list[Tensor | None]:
    indices = (op.inputs[0], op.inputs[3], op.outputs[0])
    for_a, for_b = build_operation("SparseAddGrad", grads[1], *indices).outputs
    return [None, for_a, None, None, for_b, None, None]


@gradient("SparseAddGrad")
def _add_grad_grad(op: Operation, *grads: Any) -> tuple[Tensor, None, None, None]:
    g, *indices = op.inputs
    # Find the position in the sum of each operand's entry, or -1 if the threshold dropped it.
    numbered = build_operation("SparseAddGrad", array.range(array.size(g)) + 1, *indices)
    places = array.concat(numbered.outputs, 0) - 1
    joined = array.concat(joining.with_zeros(op, grads), 0)
    return array.unsorted_segment_sum(joined, places, array.size(g)), None, None, None


def _extreme(op_type: str, sp_a: Any, sp_b: Any, name: str | None) -> SparseTensor:
    a, b = as_sparse(sp_a), as_sparse(sp_b)
    return a.with_entries(
        *build_operation(op_type, *a.components(), *b.components(), name=name).outputs
    )


def sparse_maximum(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
    """The larger of each pair of elements, where a missing entry is 0."""
    return _extreme("SparseSparseMaximum", sp_a, sp_b, name)


def sparse_minimum(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
    """The smaller of each pair of elements, where a missing entry is 0."""
    return _extreme("SparseSparseMinimum", sp_a, sp_b, name)


@gradient("SparseDenseCwiseAdd", "SparseDenseCwiseMul", "SparseDenseCwiseDiv")
def _with_dense_grad(op: Operation, g: Tensor) -> tuple[None, Tensor, None, Tensor]:
    indices, values, dense_shape, dense = op.inputs
    shape = array.shape(dense, out_type=dtypes.int64)
    lifted = array.concat([array.ones_like(dense_shape[array.size(shape) :]), shape], 0)
    places = _positions(indices, lifted)
    paired = array.gather(array.reshape(dense, [-1]), places)
    for_values, for_dense = g, g
    if op.schema.method == "Mul":
        for_values, for_dense = g * paired, g * values
    elif op.schema.method == "Div":
        for_values, for_dense = g / paired, -g * op.outputs[0] / paired
    summed = array.unsorted_segment_sum(for_dense, places, array.size(dense))
    return None, for_values, None, array.reshape(summed, shape)


def _positions(indices: Tensor, shape: Tensor) -> Tensor:
    """Each entry's row-major position in `shape`, which may have 1 in the place of any size."""
    strides = math.cumprod(shape, exclusive=True, reverse=True)
    return math.reduce_sum(indices % shape * strides, 1)


def sparse_tensor_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None
) -> Tensor:
    """The dense product of a sparse matrix and a dense one, in either order."""
    if _is_sparse(b) and not _is_sparse(sp_a):
        flipped = sparse_tensor_dense_matmul(b, sp_a, not adjoint_b, not adjoint_a, name)
        return array.transpose(flipped, conjugate=True)
    a = as_sparse(sp_a)
    with op_scope(name, "SparseTensorDenseMatMul", [a, b]):
        product = build_op(
            "SparseTensorDenseMatMul", *a.components(), b, adjoint_a=adjoint_a, adjoint_b=adjoint_b
        )
    product.set_shape([a.shape.with_rank(2)[int(adjoint_a)], None])
    return product


@gradient("SparseTensorDenseMatMul")
def _matmul_grad(op: Operation, g: Tensor) -> tuple[None, Tensor, None, Tensor | None]:
    indices, values, dense_shape, b = op.inputs
    adjoint_a, adjoint_b = op.attrs["adjoint_a"], op.attrs["adjoint_b"]
    if g.dtype.is_complex:
        raise NotImplementedError("a sparse product of complex numbers has no gradient")
    rows, columns = array.unstack(indices, 2, axis=1)[:: -1 if adjoint_a else 1]
    paired = array.gather(array.transpose(b) if adjoint_b else b, columns)
    for_b = build_op(op.type, indices, values, dense_shape, g, adjoint_a=not adjoint_a)
    for_b = array.transpose(for_b) if adjoint_b else for_b
    for_b.set_shape(b.shape)
    return None, math.reduce_sum(array.gather(g, rows) * paired, 1), None, for_b


def sparse_softmax(sp_input: Any, name: str | None = None) -> SparseTensor:
    """The softmax along the last axis, in which only the entries present take part."""
    x = as_sparse(sp_input)
    return x.with_values(build_op("SparseSoftmax", *x.components(), name=name))


@gradient("SparseSoftmax")
def _softmax_grad(op: Operation, g: Tensor) -> tuple[None, Tensor, None]:
    (indices, _, dense_shape), y = op.inputs, op.outputs[0]
    rows, places = array.unique(_positions(indices[:, :-1], dense_shape[:-1]))
    totals = array.unsorted_segment_sum(g * y, places, array.size(rows))
    return None, (g - array.gather(totals, places)) * y, None


class _SparseReduceFn(Protocol[R_co]):
    def __call__(
        self,
        sp_input: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        reduction_axes: Any = None,
        keep_dims: bool | None = None,
    ) -> R_co: ...


def _reduction(op_type: str, doc: str) -> _SparseReduceFn[Any]:
    def reduce(
        sp_input: Any,
        axis: TensorLike = None,
        keepdims: bool | None = None,
        reduction_axes: TensorLike = None,
        keep_dims: bool | None = None,
    ) -> Tensor | SparseTensor:
        axis = either(axis=axis, reduction_axes=reduction_axes)
        keeps = either(keepdims=keepdims, keep_dims=keep_dims)
        x = as_sparse(sp_input)
        with op_scope(None, op_type, [x]) as scope:
            if axis is None:
                rank = x.shape.rank
                axis = (
                    array.range(array.rank(x)) if rank is None else constant(range(rank), "int32")
                )
            op = build_operation(op_type, *x.components(), axis, keep_dims=keeps, name=scope)
        return SparseTensor(*op.outputs) if len(op.outputs) > 1 else op.outputs[0]

    return described(reduce, name_for(op_type), doc)


sparse_reduce_sum: _SparseReduceFn[Tensor] = _reduction(
    "SparseReduceSum", "The dense sum along some axes, or along all."
)
sparse_reduce_max: _SparseReduceFn[Tensor] = _reduction(
    "SparseReduceMax", "The dense maximum of the entries present along some axes, or 0 for none."
)
sparse_reduce_sum_sparse: _SparseReduceFn[SparseTensor] = _reduction(
    "SparseReduceSumSparse", "`sparse_reduce_sum` with a sparse result."
)
sparse_reduce_max_sparse: _SparseReduceFn[SparseTensor] = _reduction(
    "SparseReduceMaxSparse", "`sparse_reduce_max` with a sparse result."
)


@gradient("SparseReduceSum", "SparseReduceMax", "SparseReduceSumSparse", "SparseReduceMaxSparse")
def _reduce_grad(op: Operation, *grads: Any) -> tuple[None, Tensor, None, None]:
    indices, values, dense_shape, axes = op.inputs
    axes = array.reshape(axes % array.size(dense_shape), [-1, 1])
    kept = array.tensor_scatter_update(dense_shape, axes, array.ones_like(axes[:, 0], dtypes.int64))
    places = _positions(indices, kept)
    if len(op.outputs) > 1:  # the result is sparse
        places = array.searchsorted(array.sort(array.unique(places).y), places)
    results, g = (array.reshape(each[len(grads) // 2], [-1]) for each in (op.outputs, grads))
    if op.schema.method == "Sum":
        return None, array.gather(g, places), None, None
    chosen = math.cast(math.equal(values, array.gather(results, places)), g.dtype)
    ties = array.unsorted_segment_sum(chosen, places, array.size(g))
    return None, chosen * array.gather(g / math.maximum(ties, 1), places), None, None


def edit_distance(
    hypothesis: Any, truth: Any, normalize: bool = True, name: str | None = "edit_distance"
) -> Tensor:
    """The Levenshtein distances of the sequences on the last axis, over the truth's length."""
    components = (*as_sparse(hypothesis).components(), *as_sparse(truth).components())
    return build_op("EditDistance", *components, normalize=normalize, name=name)

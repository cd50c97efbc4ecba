"""Kernels that reduce the rows which share a segment id."""

from typing import Any

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.graph.ir import Node
from tfmini_core.ops.array_shaping import checked_sizes
from tfmini_core.system.limits import check_tensor
from tfmini_worker.kernels.combining import combine_rows
from tfmini_worker.kernels.indexing import check_indices
from tfmini_worker.numerics.summation import widened
from tfmini_worker.registry import Kernel, kernel, kernel_factory
from tfmini_worker.state.environment import Environment

_COMBINERS: dict[str, np.ufunc] = {
    "Sum": np.add,
    "Prod": np.multiply,
    "Min": np.minimum,
    "Max": np.maximum,
}
_SPARSE = ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN")


def reduce_rows(reduction: str, rows: Array, ids: Array, count: int) -> Array:
    """`count` rows, each the reduction of those with its id. The ids have been checked."""
    shape = (count, *rows.shape[1:])
    check_tensor(shape, rows.itemsize)
    if reduction == "Sum":
        result = np.zeros(shape, rows.dtype)
    else:
        result = np.full(shape, _neutral(reduction, rows.dtype), rows.dtype)
    combine_rows(_COMBINERS[reduction], result, ids, rows)
    return result


def _neutral(reduction: str, dtype: np.dtype[Any]) -> Any:
    if reduction == "Prod":
        return 1
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return limits.max if reduction == "Min" else limits.min


@kernel_factory(*(f"UnsortedSegment{reduction}" for reduction in _COMBINERS))
def unsorted_segment(node: Node, env: Environment) -> Kernel:
    reduction = node.schema.method

    def run(data: Array, segment_ids: Array, num_segments: Array) -> Array:
        count = _count(num_segments)
        ids = segment_ids.reshape(-1)
        rows = data.reshape(len(ids), *data.shape[segment_ids.ndim :])
        if ids.size and ids.max() >= count:
            check_indices(np.where(segment_ids < 0, 0, segment_ids), count, "segment_ids")
        if ids.size and ids.min() < 0:  # a negative id asks for its row to be dropped
            rows, ids = rows[ids >= 0], ids[ids >= 0]
        return reduce_rows(reduction, rows, ids, count)

    return run


def _count(num_segments: Array) -> int:
    checked_sizes((int(num_segments),), "the number of segments")
    return int(num_segments)


def _sizes_of_sorted(ids: Array, num_segments: Array | None = None) -> Array:
    """The number of rows in each segment."""
    count = int(ids.max(initial=-1)) + 1 if num_segments is None else _count(num_segments)
    check_indices(ids, count, "segment_ids")
    drops = np.flatnonzero(ids[1:] < ids[:-1]) + 1
    if drops.size:
        at = drops[0]
        raise ValueError(
            f"segment ids are not increasing: segment_ids[{at}] = {ids[at]} follows {ids[at - 1]}; "
            "sort them, or use an unsorted_segment op"
        )
    check_tensor([count])
    return np.bincount(ids, minlength=count)


def _scaled(rows: Array, sizes: Array, reduction: str) -> Array:
    """Each segment's row, divided by its size for a Mean, and by the root of that for a SqrtN."""
    if reduction == "Sum":
        return rows
    divisors = np.maximum(sizes, 1).reshape(-1, *[1] * (rows.ndim - 1))
    if reduction == "SqrtN":
        divisors = np.sqrt(divisors)
    if rows.dtype.kind in "iu":  # rounds towards zero
        return np.asarray(np.sign(rows) * (abs(rows) // divisors.astype(rows.dtype)))
    return np.asarray(rows / divisors.astype(rows.dtype))


def _scaled_sums(rows: Array, ids: Array, sizes: Array, reduction: str) -> Array:
    sums = reduce_rows("Sum", widened(rows), ids, len(sizes))
    return _scaled(sums, sizes, reduction).astype(rows.dtype, copy=False)


@kernel(*(f"Segment{reduction}" for reduction in (*_COMBINERS, "Mean")))
def segment(data: Array, ids: Array, *, node: Node) -> Array:
    reduction = node.schema.method
    sizes = _sizes_of_sorted(ids)
    if reduction in ("Sum", "Mean"):
        return _scaled_sums(data, ids, sizes, reduction)
    if reduction == "Prod":
        return reduce_rows(reduction, data, ids, len(sizes))
    check_tensor((len(sizes), *data.shape[1:]), data.itemsize)
    result = np.zeros((len(sizes), *data.shape[1:]), data.dtype)
    starts = (sizes.cumsum() - sizes)[sizes > 0]
    result[sizes > 0] = _COMBINERS[reduction].reduceat(data, starts)
    return result


@kernel(*_SPARSE, *(f"{name}WithNumSegments" for name in _SPARSE))
def sparse_segment(
    data: Array, indices: Array, ids: Array, num_segments: Array | None = None, *, node: Node
) -> Array:
    check_indices(indices, len(data))
    sizes = _sizes_of_sorted(ids, num_segments)
    return _scaled_sums(data.take(indices, 0), ids, sizes, node.schema.method)


@kernel(*(f"{name}{suffix}" for name in _SPARSE for suffix in ("Grad", "GradV2")))
def sparse_segment_grad(
    grad: Array, indices: Array, ids: Array, data_rows: Array, *, node: Node
) -> Array | tuple[Array, Array]:
    check_indices(indices, _count(data_rows))
    check_indices(ids, len(grad), "segment_ids")
    sizes = np.bincount(ids, minlength=len(grad))
    rows = _scaled(widened(grad), sizes, node.schema.method).take(ids, 0)
    if len(node.schema.outputs) == 1:
        return reduce_rows("Sum", rows, indices, int(data_rows)).astype(grad.dtype, copy=False)
    touched, places = np.unique(indices, return_inverse=True)
    return reduce_rows("Sum", rows, places, len(touched)).astype(grad.dtype, copy=False), touched

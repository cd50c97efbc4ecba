"""Kernels that find, rank and count a tensor's values."""

import numpy as np

from tfmini_core import shapes
from tfmini_core.dtypes import Array, DType
from tfmini_core.graph.ir import Node
from tfmini_core.ops.array_searching import top_k_shape
from tfmini_core.ops.array_shaping import checked_sizes
from tfmini_worker.kernels.combining import combine_rows
from tfmini_worker.kernels.indexing import check_indices
from tfmini_worker.registry import kernel


@kernel("Unique")
def unique(x: Array, *, out_idx: DType) -> tuple[Array, Array]:
    """The values come in the order of their first appearance."""
    if not x.size:
        return x, np.empty(0, out_idx.numpy)
    order = x.argsort()
    ordered = x[order]
    starts_run = np.concatenate(([True], ordered[1:] != ordered[:-1]))
    first_of_run = np.minimum.reduceat(order, np.flatnonzero(starts_run))
    is_first = np.zeros(len(x), bool)
    is_first[first_of_run] = True
    place_of_run = (is_first.cumsum() - 1)[first_of_run]
    idx = np.empty(len(x), out_idx.numpy)
    idx[order] = place_of_run[starts_run.cumsum() - 1]
    return x[is_first], idx


@kernel("UniqueWithCounts")
def unique_with_counts(x: Array, *, out_idx: DType) -> tuple[Array, Array, Array]:
    values, idx = unique(x, out_idx=out_idx)
    return values, idx, np.bincount(idx).astype(idx.dtype)


@kernel("ListDiff")
def list_diff(x: Array, y: Array, *, out_idx: DType) -> tuple[Array, Array]:
    kept = np.flatnonzero(~np.isin(x, y))
    return x[kept], kept.astype(out_idx.numpy)


@kernel("InvertPermutation")
def invert_permutation(x: Array) -> Array:
    check_indices(x, len(x), "x")
    counts = np.bincount(x)
    if counts.max(initial=0) > 1:
        raise ValueError(f"x must be a permutation, but {counts.argmax()} is in it more than once")
    inverse = np.empty(len(x), x.dtype)
    inverse[x] = np.arange(len(x))
    return inverse


@kernel("Where")
def where(condition: Array) -> Array:
    return np.argwhere(condition).astype(np.int64, order="C")


@kernel("TopKV2")
def top_k(x: Array, k: Array, *, index_type: DType) -> tuple[Array, Array]:
    """Of equal values, the one with the lower index comes first."""
    count = int(k)
    top_k_shape(x.shape, count)
    keys = -x if x.dtype.kind == "f" else ~x  # ascending keys, without overflow
    if 0 < count < x.shape[-1] // 4 and (keys == keys).all():
        candidates = _smallest(keys, count)
        order = np.take_along_axis(keys, candidates, -1).argsort(-1, kind="stable")
        indices = np.take_along_axis(candidates, order, -1)
    else:
        indices = keys.argsort(-1, kind="stable")[..., :count]
    return np.take_along_axis(x, indices, -1), indices.astype(index_type.numpy)


def _smallest(keys: Array, count: int) -> Array:
    """The indices of each row's `count` smallest keys, in index order, without a full sort."""
    last = np.partition(keys, count - 1, -1)[..., count - 1 : count]
    below, tied = keys < last, keys == last
    wanted_ties = count - below.sum(-1, keepdims=True)
    chosen = below | (tied & (tied.cumsum(-1, np.int32) <= wanted_ties))
    return np.nonzero(chosen)[-1].reshape(*keys.shape[:-1], count)


@kernel("InTopKV2")
def in_top_k(predictions: Array, targets: Array, k: Array) -> Array:
    # As in TensorFlow, a target that is no class, such as a padding label, is simply not in it.
    valid = (targets >= 0) & (targets < predictions.shape[1]) & np.isfinite(predictions).all(1)
    rows = np.flatnonzero(valid)
    valid[rows] = (predictions[rows] > predictions[rows, targets[rows], None]).sum(1) < k
    result: Array = valid
    return result


@kernel("LowerBound", "UpperBound")
def search_sorted(table: Array, values: Array, *, out_type: DType, node: Node) -> Array:
    result = np.empty(values.shape, out_type.numpy)
    for row, wanted, places in zip(table, values, result):
        places[:] = row.searchsorted(wanted, "left" if node.op == "LowerBound" else "right")
    return result


@kernel("Bincount")
def bincount(values: Array, size: Array, weights: Array) -> Array:
    checked_sizes((int(size),), "size")
    check_indices(values, np.iinfo(values.dtype).max + 1, "arr")
    if weights.size:
        shapes.merge(values.shape, weights.shape, "the shapes of the values and the weights")
    kept = values < size
    bins = np.zeros(int(size), weights.dtype)
    if weights.size:
        combine_rows(np.add, bins, values[kept], weights[kept])
    else:
        bins[:] = np.bincount(values[kept], minlength=len(bins))
    return bins

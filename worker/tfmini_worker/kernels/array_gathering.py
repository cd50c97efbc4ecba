"""Kernels that pick elements out of a tensor, or put them into one, by a tensor of indices."""

import math

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.graph.ir import Node
from tfmini_core.ops import array_gathering as rules
from tfmini_core.ops.array_shaping import checked_sizes
from tfmini_worker.kernels.combining import combine_rows
from tfmini_worker.kernels.indexing import (
    check_indices,
    flat_positions,
    integers,
    known,
    zeros,
)
from tfmini_worker.registry import Kernel, kernel, kernel_factory
from tfmini_worker.state.environment import Environment

_COMBINERS: dict[str, np.ufunc | None] = {
    "ScatterNd": np.add,
    "TensorScatterUpdate": None,
    "TensorScatterAdd": np.add,
    "TensorScatterSub": np.subtract,
    "TensorScatterMin": np.minimum,
    "TensorScatterMax": np.maximum,
}


@kernel("GatherV2")
def gather(params: Array, indices: Array, axis: Array, *, batch_dims: int = 0) -> Array:
    """The result is never a view of `params`, which may be a variable's own buffer."""
    along, batch = rules.gather_axes(params.shape, indices.shape, axis.item(), batch_dims)
    check_indices(indices, params.shape[along])
    shape = params.shape[:along] + indices.shape[batch:] + params.shape[along + 1 :]
    if not batch:
        return params.take(indices.reshape(-1), along).reshape(shape)
    count, outer = math.prod(params.shape[:batch]), math.prod(params.shape[batch:along])
    blocks = params.reshape(count, outer, *params.shape[along:])
    rows = indices.reshape(count, 1, math.prod(indices.shape[batch:]))
    picked: Array = blocks[np.arange(count)[:, None, None], np.arange(outer)[:, None], rows]
    return picked.reshape(shape)


@kernel("Gather")
def gather_rows(params: Array, indices: Array) -> Array:
    return gather(params, indices, np.array(0))


@kernel("GatherNd")
def gather_nd(params: Array, indices: Array, *, bad_indices_policy: str) -> Array:
    _check_policy(bad_indices_policy)
    rows, positions = _as_rows(params, indices)
    return rows.take(positions, 0).reshape(indices.shape[:-1] + rows.shape[1:])


def _check_policy(policy: str) -> None:
    if policy not in ("", "DEFAULT", "ERROR"):
        raise ValueError(f"bad_indices_policy={policy!r} is not supported: a bad index is an error")


def _as_rows(tensor: Array, indices: Array) -> tuple[Array, Array]:
    """`tensor` with the axes that `indices` address made into one, and the positions along it."""
    addressed, row = tensor.shape[: indices.shape[-1]], tensor.shape[indices.shape[-1] :]
    positions = flat_positions(indices, addressed).reshape(-1)
    return tensor.reshape(math.prod(addressed), *row), positions


@kernel_factory(*_COMBINERS)
def scatter(node: Node, env: Environment) -> Kernel:
    combine = _COMBINERS[node.op]

    def into(target: Array, indices: Array, updates: Array) -> Array:
        _check_policy(node.attrs["bad_indices_policy"])
        rules.check_updates(target.shape, indices.shape, updates.shape)
        rows, positions = _as_rows(target, indices[:, None] if indices.ndim == 1 else indices)
        if combine is None:
            rows[positions] = updates.reshape(len(positions), *rows.shape[1:])
        else:
            combine_rows(combine, rows, positions, updates)
        return target

    def into_zeros(indices: Array, updates: Array, shape: Array) -> Array:
        return into(zeros(known(checked_sizes(integers(shape))), updates.dtype), indices, updates)

    def into_copy(tensor: Array, indices: Array, updates: Array) -> Array:
        return into(tensor.copy(), indices, updates)

    return into_zeros if node.op == "ScatterNd" else into_copy


@kernel("DynamicPartition")
def dynamic_partition(data: Array, partitions: Array, *, num_partitions: int) -> list[Array]:
    check_indices(partitions, num_partitions, "partitions")
    rows = data.reshape(partitions.size, *data.shape[partitions.ndim :])
    owners = partitions.reshape(-1)
    return [rows.compress(owners == part, 0) for part in range(num_partitions)]


@kernel("DynamicStitch", "ParallelDynamicStitch")
def dynamic_stitch(indices: list[Array], data: list[Array]) -> Array:
    length = max(int(each.max(initial=-1)) for each in indices) + 1
    for number, each in enumerate(indices):
        check_indices(each, length, f"indices[{number}]")
    row = data[0].shape[indices[0].ndim :]
    merged = zeros((length, *row), data[0].dtype)
    for places, rows in zip(indices, data):
        merged[places.reshape(-1)] = rows.reshape(places.size, *row)
    return merged

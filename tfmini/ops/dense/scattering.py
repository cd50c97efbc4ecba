"""Putting elements into a new tensor at a tensor of indices, and dealing them into several."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from tfmini.framework.build import TensorLike, build_op, build_operation
from tfmini.framework.gradient_rules import gradient
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.dense import array, joining, math
from tfmini.ops.dense.factories import described, name_for

__all__ = [
    "dynamic_partition",
    "dynamic_stitch",
    "scatter_nd",
    "tensor_scatter_add",
    "tensor_scatter_nd_add",
    "tensor_scatter_nd_max",
    "tensor_scatter_nd_min",
    "tensor_scatter_nd_sub",
    "tensor_scatter_nd_update",
    "tensor_scatter_sub",
    "tensor_scatter_update",
]


def scatter_nd(
    indices: TensorLike, updates: TensorLike, shape: TensorLike, name: str | None = None
) -> Tensor:
    """Zeros of `shape`, with `updates` added at the coordinates on the last axis of `indices`."""
    return build_op("ScatterNd", indices, updates, shape, name=name)


def _picked(tensor: Tensor, indices: Tensor) -> Tensor:
    """The slices of `tensor` that a scatter at `indices` reaches."""
    return array.gather_nd(tensor, indices[:, None] if indices.shape.rank == 1 else indices)


@gradient("ScatterNd")
def _scatter_nd_grad(op: Operation, g: Tensor) -> tuple[None, Tensor, None]:
    return None, _picked(g, op.inputs[0]), None


class _TensorScatterFn(Protocol):
    def __call__(
        self, tensor: Any, indices: Any, updates: Any, name: str | None = None
    ) -> Tensor: ...


def _scatter(op_type: str, action: str) -> _TensorScatterFn:
    def scatter(
        tensor: TensorLike, indices: TensorLike, updates: TensorLike, name: str | None = None
    ) -> Tensor:
        return build_op(op_type, tensor, indices, updates, name=name)

    doc = f"A copy of `tensor` whose slices at `indices` are {action} `updates`."
    return described(scatter, name_for(op_type), doc)


tensor_scatter_nd_update = tensor_scatter_update = _scatter("TensorScatterUpdate", "replaced by")
tensor_scatter_nd_add = tensor_scatter_add = _scatter("TensorScatterAdd", "increased by")
tensor_scatter_nd_sub = tensor_scatter_sub = _scatter("TensorScatterSub", "decreased by")
tensor_scatter_nd_min = _scatter("TensorScatterMin", "at most")
tensor_scatter_nd_max = _scatter("TensorScatterMax", "at least")


@gradient("TensorScatterUpdate")
def _update_grad(op: Operation, g: Tensor) -> tuple[Tensor, None, Tensor]:
    _, indices, updates = op.inputs
    kept = tensor_scatter_update(g, indices, array.zeros_like(updates))
    return kept, None, _picked(g, indices)


@gradient("TensorScatterAdd", "TensorScatterSub")
def _add_grad(op: Operation, g: Tensor) -> tuple[Tensor, None, Tensor]:
    picked = _picked(g, op.inputs[1])
    return g, None, picked if op.type == "TensorScatterAdd" else -picked


@gradient("TensorScatterMin", "TensorScatterMax")
def _extreme_grad(op: Operation, g: Tensor) -> tuple[Tensor, None, Tensor]:
    # Values that tie share the gradient equally.
    (tensor, indices, updates), result = op.inputs, op.outputs[0]
    old_won = math.cast(math.equal(tensor, result), g.dtype)
    new_won = math.cast(math.equal(updates, _picked(result, indices)), g.dtype)
    share = g / tensor_scatter_add(old_won, indices, new_won)
    return old_won * share, None, new_won * _picked(share, indices)


def dynamic_partition(
    data: TensorLike, partitions: TensorLike, num_partitions: int, name: str | None = None
) -> list[Tensor]:
    """Deals each `data[i]` to the output numbered `partitions[i]`, keeping their order."""
    op = build_operation(
        "DynamicPartition", data, partitions, num_partitions=num_partitions, name=name
    )
    return op.outputs


@gradient("DynamicPartition")
def _partition_grad(op: Operation, *grads: Tensor | None) -> tuple[Tensor, None]:
    data, partitions = op.inputs
    places = array.reshape(array.range(array.size(partitions)), array.shape(partitions))
    rows = dynamic_stitch(
        dynamic_partition(places, partitions, len(grads)), joining.with_zeros(op, grads)
    )
    return array.reshape(rows, array.shape(data)), None


def dynamic_stitch(
    indices: Sequence[TensorLike], data: Sequence[TensorLike], name: str | None = None
) -> Tensor:
    """The tensor whose row `indices[m][i]` is `data[m][i]`. Of two for one row, the later wins."""
    return build_op("DynamicStitch", indices, data, name=name)


def parallel_dynamic_stitch(
    indices: Sequence[TensorLike], data: Sequence[TensorLike], name: str | None = None
) -> Tensor:
    """`dynamic_stitch` for indices that do not repeat."""
    return build_op("ParallelDynamicStitch", indices, data, name=name)


@gradient("DynamicStitch", "ParallelDynamicStitch")
def _stitch_grad(op: Operation, g: Tensor) -> list[Tensor | None]:
    count = op.attrs["N"]
    return [*[None] * count, *(array.gather(g, indices) for indices in op.inputs[:count])]

"""A variable that is split along one axis into parts, which can lie on different tasks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from tfmini.framework.build import (
    TensorLike,
    build_op,
    convert_to_tensor,
    op_scope,
    register_tensor_conversion_function,
)
from tfmini.framework.graph import Graph
from tfmini.framework.operators import TensorOperators
from tfmini.framework.tensor import Tensor
from tfmini.framework.tensor_shape import TensorShape
from tfmini.variables.slices import SaveSliceInfo
from tfmini.variables.variable import Variable
from tfmini_core import dtypes
from tfmini_core.dtypes import DType

__all__ = [
    "fixed_size_partitioner",
    "min_max_variable_partitioner",
    "variable_axis_size_partitioner",
]

# Gives the number of parts along each axis.
Partitioner: TypeAlias = Callable[[TensorShape, DType], Sequence[int]]


def _by_parts(method: str) -> Callable[..., list[Any]]:
    def update(
        self: PartitionedVariable,
        value: TensorLike,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> list[Any]:
        """Updates each part from its piece of `value`, which may also be a list of the pieces."""
        return [
            getattr(part, method)(piece, use_locking, name and f"{name}_{index}", read_value)
            for index, (part, piece) in enumerate(zip(self, self._pieces(value), strict=True))
        ]

    return update


class PartitionedVariable(TensorOperators):
    """Iterating gives the parts. Used as a tensor it is the whole, joined where it is used."""

    def __init__(
        self,
        name: str,
        shape: Any,
        dtype: DType,
        variable_list: Sequence[Variable],
        partitions: Sequence[int],
    ) -> None:
        self.name = name
        self.dtype = dtype
        self.partitions = list(partitions)
        self._shape = TensorShape(shape)
        self._parts = list(variable_list)
        self._axis = _split_axis(partitions)

    @property
    def shape(self) -> TensorShape:
        return self._shape

    @property
    def graph(self) -> Graph:
        return self._parts[0].graph

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def as_tensor(self) -> Tensor:
        """The parts joined, which copies them all: `embedding_lookup` reads only some rows."""
        with op_scope(None, f"{self.name}/ConcatPartitions", self._parts) as scope:
            if len(self) == 1:
                return build_op("Identity", self._parts[0], name=scope)
            return build_op("ConcatV2", self._parts, self._axis, name=scope)

    assign = _by_parts("assign")
    assign_add = _by_parts("assign_add")
    assign_sub = _by_parts("assign_sub")

    def _pieces(self, value: TensorLike) -> list[TensorLike]:
        if isinstance(value, list | PartitionedVariable):
            return list(value)
        whole = convert_to_tensor(value, self.dtype)
        whole.shape.assert_is_compatible_with(self.shape)
        pieces, start = [], 0
        for part in self:
            end = start + int(part.shape[self._axis])
            pieces.append(whole[(slice(None),) * self._axis + (slice(start, end),)])
            start = end
        return pieces

    def __repr__(self) -> str:
        return f"<PartitionedVariable '{self.name}' shape={self.shape} parts={len(self)}>"


def _to_tensor(value: PartitionedVariable, dtype: Any, name: str | None, as_ref: bool) -> Tensor:
    if as_ref:
        raise NotImplementedError(
            f"'{value.name}' is partitioned, so no one op can change it; "
            "use its assign methods, or change each of its parts"
        )
    return value.as_tensor()


register_tensor_conversion_function(PartitionedVariable, _to_tensor)


def _split_axis(partitions: Sequence[int]) -> int:
    return next((axis for axis, count in enumerate(partitions) if count > 1), 0)


def plan_parts(
    name: str, shape: TensorShape, dtype: DType, partitioner: Partitioner
) -> tuple[list[int], list[SaveSliceInfo]]:
    """The partitioner's answer, and the block of each part. The first parts take what is left."""
    if not shape.is_fully_defined():
        raise ValueError(f"the partitioned variable '{name}' needs a full shape, but has {shape}")
    sizes = [int(size) for size in shape]
    partitions = list(partitioner(shape, dtype))
    if len(partitions) != len(sizes) or min(partitions) < 1 or sum(n > 1 for n in partitions) > 1:
        raise ValueError(
            f"the partitioner gave {partitions} for '{name}' of shape {shape}; it must give one "
            "positive count for each axis, of which at most one is above 1"
        )
    axis = _split_axis(partitions)
    least, extra = divmod(sizes[axis], partitions[axis])
    blocks = []
    for index in range(partitions[axis]):
        offset, block = [0] * len(sizes), list(sizes)
        offset[axis] = index * least + min(index, extra)
        block[axis] = least + (index < extra)
        blocks.append(SaveSliceInfo(name, sizes, offset, block))
    return partitions, blocks


def _along(axis: int, count: Callable[[int, int], int], string_bytes: int = 16) -> Partitioner:
    """A partitioner that asks `count(rows, bytes in a row)` how many parts to cut along `axis`."""

    def partitioner(shape: TensorShape, dtype: DType) -> list[int]:
        sizes = [int(size) for size in TensorShape(shape)]
        if not -len(sizes) <= axis < len(sizes):
            raise ValueError(f"cannot partition a variable of shape {shape} along axis {axis}")
        partitions = [1] * len(sizes)
        rows, sizes[axis] = sizes[axis], 1
        item_bytes = string_bytes if dtype.base_dtype is dtypes.string else dtype.size
        partitions[axis] = max(1, min(rows, count(rows, math.prod(sizes) * item_bytes)))
        return partitions

    return partitioner


def fixed_size_partitioner(num_shards: int, axis: int = 0) -> Partitioner:
    """Cuts `num_shards` parts, or one for each row if there are fewer rows."""
    if num_shards < 1:
        raise ValueError(f"num_shards must be positive, but is {num_shards}")
    return _along(axis, lambda rows, row_bytes: num_shards)


def variable_axis_size_partitioner(
    max_shard_bytes: int,
    axis: int = 0,
    bytes_per_string_element: int = 16,
    max_shards: int | None = None,
) -> Partitioner:
    """Cuts as few parts as keep each within `max_shard_bytes`, and at most `max_shards`."""
    if max_shard_bytes < 1 or (max_shards is not None and max_shards < 1):
        raise ValueError(
            f"max_shard_bytes and max_shards must be positive, not {max_shard_bytes}, {max_shards}"
        )

    def count(rows: int, row_bytes: int) -> int:
        rows_each = max(1, max_shard_bytes // max(1, row_bytes))
        return min(math.ceil(rows / rows_each), max_shards or rows)

    return _along(axis, count, bytes_per_string_element)


def min_max_variable_partitioner(
    max_partitions: int = 1,
    axis: int = 0,
    min_slice_size: int = 256 << 10,
    bytes_per_string_element: int = 16,
) -> Partitioner:
    """Cuts a part for each `min_slice_size` bytes, and at most `max_partitions`."""

    def count(rows: int, row_bytes: int) -> int:
        return min(max_partitions, math.ceil(rows * row_bytes / min_slice_size))

    return _along(axis, count, bytes_per_string_element)

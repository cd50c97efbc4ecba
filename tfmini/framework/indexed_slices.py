"""IndexedSlices: some rows of a large tensor, which is what the gradient of a look-up is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tfmini.framework.build import (
    TensorLike,
    build_op,
    convert_to_tensor,
    op_scope,
    register_tensor_conversion_function,
)
from tfmini.framework.composite import Composite
from tfmini.framework.graph import Graph
from tfmini.framework.static_value import partial_value
from tfmini.framework.tensor import Operation, Tensor
from tfmini.framework.tensor_shape import TensorShape
from tfmini_core.dtypes import Array, DType

__all__ = ["IndexedSlices", "convert_to_tensor_or_indexed_slices"]


class IndexedSlicesValue(NamedTuple):
    values: Array
    indices: Array
    dense_shape: Array | None


class IndexedSlices(Composite):
    """Stands for zeros of `dense_shape`, with each `values[i]` added to row `indices[i]`."""

    def __init__(
        self, values: TensorLike, indices: TensorLike, dense_shape: TensorLike | None = None
    ) -> None:
        self.values = convert_to_tensor(values)
        self.indices = convert_to_tensor(indices)
        self.dense_shape = None if dense_shape is None else convert_to_tensor(dense_shape)

    @property
    def name(self) -> str:
        return self.values.name

    @property
    def op(self) -> Operation:
        return self.values.op

    @property
    def graph(self) -> Graph:
        return self.values.graph

    @property
    def device(self) -> str:
        return self.values.device

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def shape(self) -> TensorShape:
        return TensorShape(None if self.dense_shape is None else partial_value(self.dense_shape))

    def components(self) -> list[Tensor]:
        return [
            self.values,
            self.indices,
            *([] if self.dense_shape is None else [self.dense_shape]),
        ]

    def with_components(self, tensors: Sequence[Tensor]) -> IndexedSlices:
        return IndexedSlices(*tensors)

    def fetched(self, values: Sequence[Any]) -> IndexedSlicesValue:
        return IndexedSlicesValue(values[0], values[1], values[2] if len(values) > 2 else None)

    def __neg__(self) -> IndexedSlices:
        return IndexedSlices(-self.values, self.indices, self.dense_shape)

    def __repr__(self) -> str:
        return f"IndexedSlices(indices={self.indices}, values={self.values})"


def convert_to_tensor_or_indexed_slices(
    value: Any, dtype: Any = None, name: str | None = None
) -> Tensor | IndexedSlices:
    """`convert_to_tensor`, but an IndexedSlices stays sparse."""
    if isinstance(value, IndexedSlices):
        convert_to_tensor(value.values, dtype)  # refuses another dtype
        return value
    return convert_to_tensor(value, dtype, name)


def _densify(value: IndexedSlices, dtype: Any, name: str | None, as_ref: bool) -> Tensor:
    if value.dense_shape is None:
        raise ValueError(f"{value!r} cannot be made dense, because it has no dense_shape")
    with op_scope(name, "UnsortedSegmentSum", [value]) as scope:
        rows = value.dense_shape[0]
        return build_op("UnsortedSegmentSum", value.values, value.indices, rows, name=scope)


register_tensor_conversion_function(IndexedSlices, _densify)

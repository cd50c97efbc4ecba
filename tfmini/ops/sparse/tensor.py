"""SparseTensor: a tensor held as the coordinates and values of the elements that are present."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tfmini.framework import defaults
from tfmini.framework.build import TensorLike, build_op, constant, convert_to_tensor, op_scope
from tfmini.framework.composite import Composite
from tfmini.framework.graph import Graph
from tfmini.framework.static_value import partial_value
from tfmini.framework.tensor import Operation, Tensor
from tfmini.framework.tensor_shape import TensorShape
from tfmini.ops import basic
from tfmini.ops.dense import math
from tfmini_core import dtypes, shapes
from tfmini_core.dtypes import DType
from tfmini_core.ops.sparse import entries_and_rank

if TYPE_CHECKING:
    from tfmini.framework.defaults import SessionLike

__all__ = [
    "SparseTensor",
    "SparseTensorValue",
    "convert_to_tensor_or_sparse_tensor",
    "sparse_placeholder",
]


class SparseTensorValue(NamedTuple):
    """What fetching a SparseTensor gives, and what feeding one takes."""

    indices: Any
    values: Any
    dense_shape: Any


class SparseTensor(Composite):
    """Stands for zeros of `dense_shape`, with `values[i]` at the coordinates `indices[i]`."""

    overrides_tensor_operators = True
    __array_priority__ = 100

    def __init__(self, indices: TensorLike, values: TensorLike, dense_shape: TensorLike) -> None:
        with op_scope(None, "SparseTensor", [indices, values, dense_shape]):
            self.indices = convert_to_tensor(indices, dtypes.int64, "indices")
            self.values = convert_to_tensor(values, name="values")
            self.dense_shape = convert_to_tensor(dense_shape, dtypes.int64, "dense_shape")
        _, rank = entries_and_rank(*(each.static_shape for each in self.components()))
        self._declared: shapes.Shape = None if rank is None else (None,) * rank

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> SparseTensor:
        value = sparse_tensor_value
        if not isinstance(value, SparseTensor | SparseTensorValue):
            raise TypeError(f"expected a SparseTensor or a SparseTensorValue, but got {value!r}")
        return cls(value.indices, value.values, value.dense_shape)

    @property
    def op(self) -> Operation:
        return self.values.op

    @property
    def graph(self) -> Graph:
        return self.values.graph

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def shape(self) -> TensorShape:
        return TensorShape(partial_value(self.dense_shape)).merge_with(TensorShape(self._declared))

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Adds to what is known of the dense shape."""
        self._declared = shapes.merge(self._declared, TensorShape(shape).static)

    def with_values(self, new_values: TensorLike) -> SparseTensor:
        """Other values at the same places."""
        return self.with_entries(self.indices, new_values)

    def with_entries(self, indices: TensorLike, values: TensorLike) -> SparseTensor:
        """Other entries in the same dense shape."""
        result = SparseTensor(indices, values, self.dense_shape)
        result.set_shape(self._declared)
        return result

    def consumers(self) -> list[Operation]:
        return list(dict.fromkeys(op for each in self.components() for op in each.consumers()))

    def eval(self, feed_dict: Any = None, session: SessionLike | None = None) -> Any:
        """This tensor's SparseTensorValue, from `session` or the default one."""
        return defaults.session_for(self.graph, session, self.values.name).run(self, feed_dict)

    def components(self) -> list[Tensor]:
        return [self.indices, self.values, self.dense_shape]

    def with_components(self, tensors: Sequence[Tensor]) -> SparseTensor:
        return SparseTensor(*tensors)

    def fetched(self, values: Sequence[Any]) -> SparseTensorValue:
        return SparseTensorValue(*values)

    def fed(self, value: Any) -> Sequence[Any]:
        if not isinstance(value, tuple | list) or len(value) != 3:
            raise TypeError(
                f"'{self.values.name}' is sparse and must be fed (indices, values, dense_shape), "
                f"but was fed {type(value).__name__}"
            )
        indices, values, dense_shape = value
        sizes = tuple(np.ravel(dense_shape).tolist())
        shapes.merge(self._declared, sizes, f"the shape of '{self.values.name}' and the one fed")
        # `[]` is the natural way to write no indices, but has the wrong rank.
        return indices if len(indices) else np.empty((0, len(sizes)), np.int64), values, dense_shape

    def _with_dense(self, op_type: str, dense: TensorLike) -> SparseTensor:
        return self.with_values(build_op(op_type, *self.components(), dense))

    def __mul__(self, dense: TensorLike) -> SparseTensor:
        return self._with_dense("SparseDenseCwiseMul", dense)

    __rmul__ = __mul__

    def __truediv__(self, dense: TensorLike) -> SparseTensor:
        if not self.dtype.is_integer:
            return self._with_dense("SparseDenseCwiseDiv", dense)
        wide = dtypes.float32 if self.dtype.size <= 2 else dtypes.float64
        divisor = convert_to_tensor(dense, self.dtype)
        return self.with_values(math.cast(self.values, wide)) / math.cast(divisor, wide)

    def __repr__(self) -> str:
        parts = f"indices={self.indices}, values={self.values}, dense_shape={self.dense_shape}"
        return f"SparseTensor({parts})"


def as_sparse(value: Any) -> SparseTensor:
    return value if isinstance(value, SparseTensor) else SparseTensor.from_value(value)


def convert_to_tensor_or_sparse_tensor(
    value: Any, dtype: Any = None, name: str | None = None
) -> Tensor | SparseTensor:
    """`convert_to_tensor`, but what is sparse stays so."""
    if not isinstance(value, SparseTensor | SparseTensorValue):
        return convert_to_tensor(value, dtype, name)
    sparse = as_sparse(value)
    convert_to_tensor(sparse.values, dtype)  # refuses another dtype
    return sparse


def sparse_placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> SparseTensor:
    """A SparseTensor that each run must feed, with a SparseTensorValue or a tuple like one."""
    indices_name, values_name, shape_name = (
        name and f"{name}/{part}" for part in ("indices", "values", "shape")
    )
    sizes = None
    if isinstance(shape, Tensor):
        sizes, known = math.cast(shape, dtypes.int64), partial_value(shape)
        shape = [None] * int(shape.shape[0]) if known is None else known
    if isinstance(shape, list | tuple | np.ndarray):
        shape = [None if size == -1 else size for size in shape]
    declared = TensorShape(shape)
    if sizes is None and declared.is_fully_defined():
        sizes = constant(declared.as_list(), dtypes.int64)
    if sizes is not None:
        dense_shape = basic.placeholder_with_default(sizes, [declared.rank], shape_name)
    else:
        dense_shape = basic.placeholder(dtypes.int64, [declared.rank], shape_name)
    values = basic.placeholder(dtype, [None], values_name)
    indices = basic.placeholder(dtypes.int64, [None, declared.rank], indices_name)
    result = SparseTensor(indices, values, dense_shape)
    result.set_shape(declared)
    return result

"""Kernels that turn serialized Example and SequenceExample messages into tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from tfmini_core import dtypes, shapes
from tfmini_core.dtypes import Array, DType
from tfmini_core.errors import InvalidArgumentError
from tfmini_core.graph.ir import Node
from tfmini_core.proto.example_pb2 import Example, Feature, SequenceExample
from tfmini_core.shapes import ShapeAttr
from tfmini_worker.data.batching import pad_and_stack, zero_of
from tfmini_worker.registry import kernel

_LISTS = {dtypes.float32: "float_list", dtypes.int64: "int64_list", dtypes.string: "bytes_list"}


class _Column(NamedTuple):
    """One feature, as it is asked for."""

    key: str
    dtype: DType
    dims: Any = None

    def values(self, feature: Feature | None) -> Array | None:
        kind = None if feature is None else feature.WhichOneof("kind")
        if kind is None:
            return None
        if kind != _LISTS[self.dtype]:
            raise self.refuse(f"is stored as a {kind}, but {self.dtype.name} was asked for")
        return np.array(list(getattr(feature, kind).value), self.dtype.numpy)

    def shaped(self, values: Array, dims: Sequence[int]) -> Array:
        if values.size != math.prod(dims):
            raise self.refuse(f"has {values.size} values, but its shape is {list(dims)}")
        return values.reshape(dims)

    def refuse(self, cause: str, fix: str = "") -> InvalidArgumentError:
        return InvalidArgumentError.of(f"the feature '{self.key}' {cause}", fix)


def _columns(keys: Array, types: Sequence[DType], known: Sequence[ShapeAttr] = ()) -> list[_Column]:
    dims = [shape.dims for shape in known] or [None] * len(types)
    names = [key.decode() for key in keys.flat]
    return [_Column(*each) for each in zip(names, types, dims, strict=True)]


def _parse(kind: Any, serialized: Array) -> list[Any]:
    messages = []
    for index, record in enumerate(serialized.flat):
        try:
            messages.append(kind.FromString(record))
        except DecodeError:
            raise ValueError(
                f"record {index} is not a serialized {kind.__name__}: {record[:40]!r}"
            ) from None
    return messages


def _sparse(column: _Column, cells: dict[tuple[int, ...], Any], shape: list[int]) -> list[Array]:
    """Indices, values and dense shape, from the feature at each position of `shape`."""
    found = {at: values for at, f in cells.items() if (values := column.values(f)) is not None}
    indices = [(*at, i) for at, values in found.items() for i in range(len(values))]
    return [
        np.array(indices, np.int64).reshape(len(indices), len(shape) + 1),
        np.concatenate([np.empty(0, column.dtype.numpy), *found.values()]),
        np.array([*shape, max(map(len, found.values()), default=0)], np.int64),
    ]


def _dense(column: _Column, features: list[Feature | None], default: Array) -> Array:
    found = [column.values(feature) for feature in features]
    if column.dims and column.dims[0] is None:  # a list of any length, padded with the default
        empty, step = np.empty(0, column.dtype.numpy), column.dims[1:]
        flat = [empty if values is None else values for values in found]
        lists = [column.shaped(v, (v.size // max(math.prod(step), 1), *step)) for v in flat]
        return _padded(column, lists, step, default.reshape(()))
    batch = np.empty((len(found), *column.dims), column.dtype.numpy)
    for row, values in enumerate(found):
        if values is None and not default.size and batch.size:
            raise column.refuse(f"is missing from record {row}", "give it a default_value")
        batch[row, ...] = column.shaped(default if values is None else values, column.dims)
    return batch


def _padded(column: _Column, lists: list[Array], step: Sequence[int], fill: Array) -> Array:
    if not lists:
        return np.empty((0, 0, *step), column.dtype.numpy)
    return pad_and_stack(lists, (None, *step), fill)


def _features(
    maps: list[Any],
    batch: tuple[int, ...],
    sparse: list[_Column],
    dense: list[_Column],
    defaults: list[Array],
) -> list[Array]:
    positions = list(np.ndindex(batch))
    parts = [
        _sparse(column, {at: m.get(column.key) for at, m in zip(positions, maps)}, list(batch))
        for column in sparse
    ]
    stacks = [_dense(c, [m.get(c.key) for m in maps], d) for c, d in zip(dense, defaults)]
    return _by_kind(parts) + [stack.reshape(batch + stack.shape[1:]) for stack in stacks]


def _by_kind(parts: list[list[Array]]) -> list[Array]:
    """All the indices, then all the values, then all the shapes."""
    return [array for kind in zip(*parts) for array in kind]


@kernel("ParseExampleV2")
def parse_example(
    serialized: Array,
    names: Array,
    sparse_keys: Array,
    dense_keys: Array,
    ragged_keys: Array,
    defaults: list[Array],
    *,
    node: Node,
) -> list[Array]:
    attrs = node.attrs
    return _features(
        [example.features.feature for example in _parse(Example, serialized)],
        serialized.shape,
        _columns(sparse_keys, attrs["sparse_types"]),
        _columns(dense_keys, attrs["Tdense"], attrs["dense_shapes"]),
        defaults,
    )


@kernel("ParseSequenceExampleV2")
def parse_sequence_example(serialized: Array, *inputs: Any, node: Node) -> list[Array]:
    _, sparse_keys, dense_keys, _, list_sparse_keys, list_dense_keys, _, optional, defaults = inputs
    attrs, batch = node.attrs, serialized.shape
    examples = _parse(SequenceExample, serialized)
    outputs = _features(
        [example.context.feature for example in examples],
        batch,
        _columns(sparse_keys, attrs["context_sparse_types"]),
        _columns(dense_keys, attrs["Tcontext_dense"], attrs["context_dense_shapes"]),
        defaults,
    )

    def steps(column: _Column, may_be_missing: bool) -> list[Sequence[Feature]]:
        lists = [example.feature_lists.feature_list.get(column.key) for example in examples]
        if not may_be_missing and any(each is None for each in lists):
            raise column.refuse("is missing from a record", "set allow_missing=True")
        return [() if each is None else each.feature for each in lists]

    parts = []
    for column in _columns(list_sparse_keys, attrs["feature_list_sparse_types"]):
        lists = steps(column, may_be_missing=True)
        cells = {
            (*at, i): f for at, each in zip(np.ndindex(batch), lists) for i, f in enumerate(each)
        }
        parts.append(_sparse(column, cells, [*batch, max(map(len, lists), default=0)]))
    stacks, lengths = [], []
    dense = _columns(
        list_dense_keys, attrs["feature_list_dense_types"], attrs["feature_list_dense_shapes"]
    )
    for column, may_be_missing in zip(dense, optional.flat, strict=True):
        if not shapes.is_known(column.dims):
            raise column.refuse("needs a shape that is fully known")
        nothing = np.empty(0, column.dtype.numpy)
        rows = [_dense(column, list(each), nothing) for each in steps(column, may_be_missing)]
        stack = _padded(column, rows, column.dims, zero_of(column.dtype.numpy))
        stacks.append(stack.reshape(batch + stack.shape[1:]))
        lengths.append(np.array([len(row) for row in rows], np.int64).reshape(batch))
    return outputs + _by_kind(parts) + stacks + lengths

"""Kernels of look-up tables."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from tfmini_core import dtypes
from tfmini_core.dtypes import Array, DType
from tfmini_core.errors import FailedPreconditionError, InvalidArgumentError
from tfmini_core.graph.ir import Node
from tfmini_worker.data.files import text_lines
from tfmini_worker.registry import kernel
from tfmini_worker.state.environment import Environment

_WHOLE_LINE, _LINE_NUMBER = -2, -1


class Table:
    def __init__(self, node: Node) -> None:
        self.name = node.name
        self.key_type: DType = node.attrs["key_dtype"]
        self.value_type: DType = node.attrs["value_dtype"]
        self.items: dict[Any, Any] | None = None

    def check_types(self, keys: Array, values: Array) -> None:
        if (keys.dtype, values.dtype) != (self.key_type.numpy, self.value_type.numpy):
            raise ValueError(
                f"the table '{self.name}' maps {self.key_type.name} to {self.value_type.name}, "
                f"not {keys.dtype} to {values.dtype}"
            )

    def fill(self, keys: Array, values: Array) -> None:
        self.check_types(keys, values)
        if keys.shape != values.shape:
            raise ValueError(f"the keys have shape {keys.shape}, but the values {values.shape}")
        items: dict[Any, Any] = {}
        for key, value in zip(keys.ravel().tolist(), values.ravel().tolist()):
            if items.setdefault(key, value) not in (value,):  # `in`, so that a NaN matches
                raise FailedPreconditionError.of(
                    f"the table '{self.name}' is given both {items[key]!r} and {value!r} "
                    f"for the key {key!r}"
                )
        if self.items is not None and self.items.keys() != items.keys():
            raise FailedPreconditionError.of(f"the table '{self.name}' already has other keys")
        self.items = items


def _as_table(handle: Any) -> Table:
    if not isinstance(handle, Table):
        raise InvalidArgumentError.of(f"expected a table, but got a {type(handle).__name__}")
    return handle


@kernel("HashTableV2")
def find_table(*, node: Node, env: Environment, use_node_name_sharing: bool) -> Table:
    if use_node_name_sharing and not node.attrs["shared_name"]:
        node = node.with_attrs(shared_name=node.name)
    return env.resource(node, Table, lambda: Table(node))


@kernel("LookupTableImportV2", "InitializeTableV2")
def fill(handle: Any, keys: Array, values: Array) -> None:
    _as_table(handle).fill(keys, values)


@kernel("InitializeTableFromTextFileV2")
def fill_from_file(
    handle: Any, filename: Array, *, node: Node, env: Environment, vocab_size: int
) -> None:
    table, path = _as_table(handle), env.files.path(filename.item())
    lines = list(itertools.islice(text_lines(path), None if vocab_size < 0 else vocab_size))
    if len(lines) < vocab_size:
        raise ValueError(f"'{path}' has {len(lines)} lines, but vocab_size is {vocab_size}")
    if b"" in lines:
        raise ValueError(f"line {lines.index(b'') + 1} of '{path}' is empty")

    def column(index: int, dtype: DType) -> Array:
        if index == _LINE_NUMBER:
            return np.arange(len(lines), dtype=np.int64) + int(node.attrs["offset"])
        delimiter = node.attrs["delimiter"].encode()
        rows = [[line] if index == _WHOLE_LINE else line.split(delimiter)[index:] for line in lines]
        if [] in rows:
            raise ValueError(f"line {rows.index([]) + 1} of '{path}' has no column {index}")
        fields = np.array([row[0] for row in rows], object)
        return fields if dtype is dtypes.string else fields.astype(dtype.numpy)

    keys = column(node.attrs["key_index"], table.key_type)
    table.fill(keys, column(node.attrs["value_index"], table.value_type))


@kernel("LookupTableFindV2")
def find(handle: Any, keys: Array, default: Array) -> Array:
    table = _as_table(handle)
    table.check_types(keys, default)
    if table.items is None:
        raise FailedPreconditionError.of(
            f"the table '{table.name}' is not initialized", "run tf.tables_initializer() first"
        )
    found = map(table.items.get, keys.ravel().tolist(), itertools.repeat(default.item()))
    return np.fromiter(found, default.dtype, keys.size).reshape(keys.shape)


@kernel("LookupTableSizeV2")
def size(handle: Any) -> Array:
    return np.asarray(len(_as_table(handle).items or ()), np.int64)

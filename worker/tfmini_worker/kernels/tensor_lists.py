"""Kernels of the lists and optionals that TensorFlow's functional loops and branches pass around.

Both are values: an op gives a new one, and never changes the one that it was given.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfmini_core import dtypes, shapes
from tfmini_core.dtypes import Array, DType
from tfmini_core.shapes import Shape
from tfmini_core.system.limits import check_tensor
from tfmini_worker.data.batching import rows, stack, zero_of
from tfmini_worker.registry import kernel

_CHUNK = 256


@dataclass(frozen=True)
class TensorList:
    """Items are kept in chunks, so that a change copies only one. None is an item not yet set."""

    element_shape: Shape
    chunks: tuple[tuple[Any, ...], ...] = ()
    max_length: int = -1  # items that may be pushed; negative for any number

    # Not `len` and `[]`: the executor detects a handle of the wrong kind by its AttributeError.
    @property
    def size(self) -> int:
        return _CHUNK * (len(self.chunks) - 1) + len(self.chunks[-1]) if self.chunks else 0

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.chunks)

    def at(self, index: int) -> Any:
        if not 0 <= index < self.size:
            raise ValueError(f"the index {index} is not in [0, {self.size})")
        return self.chunks[index // _CHUNK][index % _CHUNK]

    def holding(self, items: Iterable[Any]) -> TensorList:
        listed = tuple(items)
        return replace(
            self, chunks=tuple(listed[i : i + _CHUNK] for i in range(0, len(listed), _CHUNK))
        )

    def spliced(self, index: int, *items: Any) -> TensorList:
        """With one item in place of that at `index`, or after the last; or without the last."""
        number, offset = divmod(index, _CHUNK)
        old = self.chunks[number] if number < len(self.chunks) else ()
        new = (*old[:offset], *items, *old[offset + 1 :])
        return replace(
            self,
            chunks=(*self.chunks[:number], *([new] if new else []), *self.chunks[number + 1 :]),
        )

    def resized(self, size: int) -> TensorList:
        if size < 0:
            raise ValueError(f"a list cannot have {size} items")
        check_tensor([size])
        return self.holding(([*self] + [None] * (size - self.size))[:size])

    def item_shape(self, hint: Array) -> tuple[int, ...]:
        shape = shapes.merge(self.element_shape, _as_shape(hint))
        if not shapes.is_known(shape):
            example = next((item for item in self if item is not None), None)
            shape = shapes.merge(shape, getattr(example, "shape", None))
        if not shapes.is_known(shape):
            raise ValueError(f"an item was never set, and its shape is only {shapes.show(shape)}")
        return shape

    def or_zeros(self, item: Any, hint: Array, dtype: DType) -> Any:
        if item is not None:
            found = dtypes.as_dtype(item.dtype) if isinstance(item, np.ndarray) else dtypes.variant
            if found is not dtype and (dtype.is_numpy_compatible or found is not dtypes.variant):
                raise ValueError(f"the list holds {found.name}, but element_dtype is {dtype.name}")
        if item is not None or not dtype.is_numpy_compatible:
            return item
        check_tensor(self.item_shape(hint), dtype.size)
        return np.full(self.item_shape(hint), zero_of(dtype.numpy))


@dataclass(frozen=True)
class Optional:
    values: tuple[Any, ...] | None


def _as_shape(sizes: Array) -> Shape:
    if sizes.ndim > 1 or sizes.dtype.kind != "i":
        raise ValueError(f"a shape must be a vector of integers, not {sizes.dtype} {sizes.shape}")
    return tuple(None if size < 0 else size for size in sizes.tolist()) if sizes.ndim else None


@kernel("EmptyTensorList")
def empty(element_shape: Array, max_num_elements: Array) -> TensorList:
    return TensorList(_as_shape(element_shape), max_length=max_num_elements.item())


@kernel("TensorListReserve")
def reserve(element_shape: Array, size: Array) -> TensorList:
    return TensorList(_as_shape(element_shape)).resized(size.item())


@kernel("TensorListFromTensor")
def from_tensor(tensor: Array, element_shape: Array) -> TensorList:
    return TensorList(tensor.shape[1:]).holding(row for (row,) in rows([tensor]))


@kernel("TensorListResize")
def resize(items: TensorList, size: Array) -> TensorList:
    return items.resized(size.item())


@kernel("TensorListLength")
def length(items: TensorList) -> Array:
    return np.array(items.size, np.int32)


@kernel("TensorListElementShape")
def shape_of_items(items: TensorList, *, shape_type: DType) -> Array:
    shape = items.element_shape
    return np.array(
        -1 if shape is None else [-1 if n is None else n for n in shape], shape_type.numpy
    )


@kernel("TensorListPushBack")
def push(items: TensorList, item: Any) -> TensorList:
    if 0 <= items.max_length <= items.size:
        raise ValueError(f"the list is full: its max_num_elements is {items.max_length}")
    return items.spliced(items.size, item)


@kernel("TensorListPopBack")
def pop(items: TensorList, hint: Array, *, element_dtype: DType) -> tuple[TensorList, Any]:
    last = items.or_zeros(items.at(items.size - 1), hint, element_dtype)
    return items.spliced(items.size - 1), last


@kernel("TensorListGetItem")
def get_item(items: TensorList, index: Array, hint: Array, *, element_dtype: DType) -> Any:
    return items.or_zeros(items.at(index.item()), hint, element_dtype)


@kernel("TensorListSetItem")
def set_item(
    items: TensorList, index: Array, item: Any, *, resize_if_index_out_of_bounds: bool
) -> TensorList:
    if resize_if_index_out_of_bounds and index >= items.size:
        items = items.resized(index.item() + 1)
    items.at(index.item())  # checks the index
    return items.spliced(index.item(), item)


@kernel("TensorListGather")
def gather(items: TensorList, indices: Array, hint: Array, *, element_dtype: DType) -> Array:
    if not indices.size:
        return np.empty((0, *items.item_shape(hint)), element_dtype.numpy)
    check_tensor(
        [indices.size, np.size(items.or_zeros(items.at(indices.flat[0]), hint, element_dtype))],
        element_dtype.size,
    )
    return stack([[items.or_zeros(items.at(i), hint, element_dtype)] for i in indices.tolist()])[0]


@kernel("TensorListStack")
def stack_all(items: TensorList, hint: Array, *, element_dtype: DType) -> Array:
    return gather(items, np.arange(items.size), hint, element_dtype=element_dtype)


@kernel("TensorListScatterIntoExistingList")
def scatter(items: TensorList, tensor: Array, indices: Array) -> TensorList:
    if indices.min(initial=0) < 0:
        raise ValueError(f"an index must be 0 or more, but is {indices.min()}")
    listed = list(items.resized(max(items.size, int(indices.max(initial=-1)) + 1)))
    for index, (row,) in zip(indices.tolist(), rows([tensor]), strict=True):
        listed[index] = row
    return items.holding(listed)


@kernel("OptionalNone")
def nothing() -> Optional:
    return Optional(None)


@kernel("OptionalFromValue")
def something(values: list[Any]) -> Optional:
    return Optional(tuple(values))


@kernel("OptionalGetValue")
def contents(optional: Optional) -> tuple[Any, ...]:
    if optional.values is None:
        raise ValueError("the optional holds no value")
    return optional.values


@kernel("_ZerosLikeVariant")
def zeros_like(value: Any) -> Any:
    if isinstance(value, TensorList):
        return value.holding(map(zeros_like, value))
    if isinstance(value, Optional):
        return Optional(value.values and tuple(map(zeros_like, value.values)))
    return None if value is None else np.zeros_like(value)


@kernel("_AddVariants")
def add_all(values: list[Any]) -> Any:
    return functools.reduce(_add, values)


def _add(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return b if a is None else a
    if isinstance(a, TensorList):
        return a.holding(_add(*pair) for pair in zip(a, b, strict=True))
    if isinstance(a, Optional):
        return Optional(a.values and tuple(map(_add, a.values, b.values)))
    return np.asarray(a + b)

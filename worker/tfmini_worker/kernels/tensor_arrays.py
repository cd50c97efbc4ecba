"""TensorArrays and stacks. A handle is the object itself, so it is freed with its last reader."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tfmini_core import shapes
from tfmini_core.dtypes import Array, DType
from tfmini_core.errors import InvalidArgumentError, UnimplementedError
from tfmini_core.ir import Node
from tfmini_core.shapes import Shape, ShapeAttr
from tfmini_worker.registry import kernel

_FLOW = np.zeros((), np.float32)
_FLOW.flags.writeable = False


@dataclass(eq=False)
class TensorArray:
    name: str
    dtype: DType
    size: int
    element_shape: Shape
    dynamic_size: bool = False
    clear_after_read: bool = False
    identical_element_shapes: bool = False
    primal: TensorArray | None = None  # set in an array of gradients, where writes add up
    values: dict[int, Array] = field(default_factory=dict)
    written: dict[int, tuple[int, ...]] = field(default_factory=dict)  # shapes outlast clearing
    gradients: dict[str, TensorArray] = field(default_factory=dict)
    closed: bool = False
    lock: threading.RLock = field(default_factory=threading.RLock)  # which its gradients share

    def write(self, indices: Sequence[int], values: Sequence[Array]) -> None:
        """Writes all of them, or if one is refused none."""
        with self.lock:
            shape = self.element_shape
            for index, value in zip(indices, values):
                self._check_write(index, value, shape)
                shape = value.shape if self.identical_element_shapes else shape
            if self.primal is None and len(set(indices)) < len(indices):
                raise self._error(f"cannot be written twice at one index: {list(indices)}")
            self.element_shape = shape
            for index, value in zip(indices, values):
                earlier = self.values.get(index)
                self.values[index] = value if earlier is None else np.asarray(earlier + value)
                self.written[index] = value.shape
                self.size = max(self.size, index + 1)

    def read(self, indices: Sequence[int], dtype: DType) -> list[Array]:
        with self.lock:
            self._check_use(dtype.numpy)
            return [self._take(index) for index in indices]

    def gradient(self, source: str) -> TensorArray:
        """The array in which this one's gradients add up."""
        with self.lock:
            if source not in self.gradients:
                self.gradients[source] = replace(
                    self,
                    name=f"{self.name}@{source}",
                    dynamic_size=False,
                    clear_after_read=False,
                    identical_element_shapes=False,
                    primal=self,
                    values={},
                    written={},
                    gradients={},
                    closed=False,
                )
            found = self.gradients[source]
            found.size = self.size  # which may have grown since the last look-up
        return found

    def _check_use(self, dtype: np.dtype[Any]) -> None:
        if self.closed:
            raise self._error("has been closed", "close it after its last use")
        if dtype != self.dtype.numpy:
            raise self._error(f"holds {self.dtype.name}, not {dtype}")

    def _check_write(self, index: int, value: Array, shape: Shape) -> None:
        self._check_use(value.dtype)
        if index < 0 or (index >= self.size and not self.dynamic_size):
            raise self._error(
                f"has size {self.size}, so index {index} cannot be written",
                "make it larger, or give it dynamic_size=True",
            )
        if index in self.written and self.primal is None:
            raise self._error(f"has been written at index {index} already; each is written once")
        shape = self.written.get(index, shape)
        if not shapes.compatible(shape, value.shape):
            raise self._error(
                f"has elements of shape {shapes.show(shape)}, but the value for index {index} "
                f"has shape {shapes.show(value.shape)}",
                "give it infer_shape=False if its elements differ",
            )

    def _take(self, index: int) -> Array:
        if not 0 <= index < self.size:
            raise self._error(f"has size {self.size}, so index {index} cannot be read")
        if index in self.values:
            return self.values.pop(index) if self.clear_after_read else self.values[index]
        if index in self.written:
            raise self._error(
                f"cannot be read twice at index {index}", "give it clear_after_read=False"
            )
        shape = self._shape_at(index)
        if not shapes.is_known(shape):
            raise self._error(
                f"has not been written at index {index}",
                "write it first, or give a full element_shape to read zeros",
            )
        return np.full(shape, b"" if self.dtype.numpy.hasobject else 0, self.dtype.numpy)

    def _shape_at(self, index: int) -> Shape:
        if index in self.written or self.primal is None:
            return self.written.get(index, self.element_shape)
        return self.primal._shape_at(index)

    def _error(self, problem: str, fix: str = "") -> InvalidArgumentError:
        return InvalidArgumentError.of(f"the TensorArray '{self.name}' {problem}", fix)


@kernel("TensorArrayV3")
def create(
    size: Array,
    *,
    node: Node,
    dtype: DType,
    element_shape: ShapeAttr,
    dynamic_size: bool,
    clear_after_read: bool,
    identical_element_shapes: bool,
) -> tuple[TensorArray, Array]:
    if size < 0:
        raise ValueError(f"size must not be negative, but is {size}")
    options = (dynamic_size, clear_after_read, identical_element_shapes)
    return TensorArray(node.name, dtype, int(size), element_shape.dims, *options), _FLOW


@kernel("TensorArrayGradV3")
def gradients(array: TensorArray, flow: Array, *, source: str) -> tuple[TensorArray, Array]:
    return array.gradient(source), _FLOW


@kernel("TensorArrayWriteV3")
def write(array: TensorArray, index: Array, value: Array, flow: Array) -> Array:
    array.write((int(index),), (value,))
    return _FLOW


@kernel("TensorArrayReadV3")
def read(array: TensorArray, index: Array, flow: Array, *, dtype: DType) -> Array:
    return array.read((int(index),), dtype)[0]


@kernel("TensorArrayScatterV3")
def scatter(array: TensorArray, indices: Array, value: Array, flow: Array) -> Array:
    array.write(indices.tolist(), [value[row, ...] for row in range(len(value))])
    return _FLOW


@kernel("TensorArrayGatherV3")
def gather(
    array: TensorArray, indices: Array, flow: Array, *, dtype: DType, element_shape: ShapeAttr
) -> Array:
    values = array.read(indices.tolist(), dtype)
    shape = shapes.merge(element_shape.dims, array.element_shape, "the elements' shapes")
    if not values:
        return _no_rows(shape, dtype)
    for each in {value.shape for value in values}:
        shape = shapes.merge(shape, each, "the shapes of the elements to stack")
    return np.stack(values)


@kernel("TensorArraySplitV3")
def split(array: TensorArray, value: Array, lengths: Array, flow: Array) -> Array:
    if (lengths < 0).any() or lengths.sum() != len(value):
        raise ValueError(f"lengths must add up to the {len(value)} rows, but are {lengths}")
    if len(lengths) != array.size and not array.dynamic_size:
        raise ValueError(f"the TensorArray has size {array.size}, but {len(lengths)} lengths came")
    array.write(range(len(lengths)), np.split(value, np.cumsum(lengths)[:-1]))
    return _FLOW


@kernel("TensorArrayConcatV3")
def concat(
    array: TensorArray, flow: Array, *, dtype: DType, element_shape_except0: ShapeAttr
) -> tuple[Array, Array]:
    values = array.read(range(array.size), dtype)
    rest = shape_of_rows(values, element_shape_except0)
    joined = np.concatenate(values) if values else _no_rows(rest, dtype)
    return joined, np.array([len(value) for value in values], np.int64)


def shape_of_rows(values: Sequence[Array], declared: ShapeAttr) -> Shape:
    """What the shapes of the elements to concatenate must share."""
    rest = declared.dims
    for shape in {value.shape for value in values}:
        shapes.with_rank_at_least(shape, 1, "the shape of an element to concatenate")
        rest = shapes.merge(rest, shape[1:], "the elements' shapes after the first axis")
    return rest


def _no_rows(row_shape: Shape, dtype: DType) -> Array:
    if not shapes.is_known(row_shape):
        raise UnimplementedError.of(
            f"there are no elements, and their shape {shapes.show(row_shape)} is not fully known",
            "give the TensorArray a full element_shape",
        )
    return np.empty((0, *row_shape), dtype.numpy)


@kernel("TensorArraySizeV3")
def size(array: TensorArray, flow: Array) -> Array:
    return np.array(array.size, np.int32)


@dataclass(eq=False)
class Stack:
    dtype: DType
    max_size: int  # negative for no limit
    values: list[Any] = field(default_factory=list)
    closed: bool = False


@kernel("TensorArrayCloseV3", "StackCloseV2")
def close(resource: TensorArray | Stack) -> None:
    resource.closed = True
    resource.values.clear()


@kernel("StackV2")
def create_stack(max_size: Array, *, elem_type: DType) -> Stack:
    return Stack(elem_type, int(max_size))


@kernel("StackPushV2")
def push(stack: Stack, value: Any) -> Any:
    if stack.closed:
        raise ValueError("the stack has been closed")
    if len(stack.values) == stack.max_size:
        raise ValueError(f"the stack is full, at its max_size of {stack.max_size}")
    stack.values.append(value)
    return value


@kernel("StackPopV2")
def pop(stack: Stack) -> Any:
    if not stack.values:
        raise ValueError(f"the stack is {'closed' if stack.closed else 'empty'}")
    return stack.values.pop()

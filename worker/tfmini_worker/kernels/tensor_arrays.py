"""The ops of TensorArrays and stacks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfmini_core import shapes
from tfmini_core.dtypes import Array, DType
from tfmini_core.errors import UnimplementedError
from tfmini_core.graph.ir import Node
from tfmini_core.shapes import Shape, ShapeAttr
from tfmini_worker.registry import kernel
from tfmini_worker.state.tensor_arrays import Stack, TensorArray

_FLOW = np.zeros((), np.float32)
_FLOW.flags.writeable = False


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

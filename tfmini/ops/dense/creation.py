"""Tensors made from a shape or from a few numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfmini.framework.build import (
    TensorLike,
    build_op,
    constant,
    convert_to_tensor,
    is_tensor,
    op_scope,
)
from tfmini.framework.gradient_rules import gradient, no_gradient
from tfmini.framework.nest import as_list
from tfmini.framework.static_value import get_static_value
from tfmini.framework.tensor import Operation, Tensor
from tfmini.framework.tensor_shape import TensorShape
from tfmini.ops.dense import array, math
from tfmini_core import dtypes, shapes
from tfmini_core.dtypes import DType, as_dtype

__all__ = ["fill", "one_hot", "ones", "ones_like", "range", "zeros", "zeros_like"]

no_gradient("ZerosLike", "OnesLike", "Range", "OneHot")

_LARGEST_CONSTANT = 1000  # beyond this many elements, a Fill keeps the graph small
_RANGE_DTYPES = (dtypes.int32, dtypes.int64, dtypes.float16, dtypes.float32, dtypes.float64)


def fill(dims: TensorLike, value: TensorLike, name: str | None = None) -> Tensor:
    """A tensor of shape `dims` in which every element is `value`."""
    return build_op("Fill", dims, value, name=name)


@gradient("Fill")
def _fill_grad(op: Operation, g: Tensor) -> tuple[None, Tensor]:
    return None, math.reduce_sum(g)


def _element(number: int, dtype: DType) -> Any:
    """0 or 1 in a dtype. The zero of strings is the empty one."""
    return b"" if dtype is dtypes.string and not number else np.array(number, dtype.numpy)


def _filled(number: int, shape: TensorLike, dtype: Any, scope: str) -> Tensor:
    dtype = as_dtype(dtype).base_dtype
    sizes = _plain_sizes(shape)
    if sizes is not None and np.prod(sizes, dtype=float) < _LARGEST_CONSTANT:
        return constant(_element(number, dtype), dtype, sizes, scope)
    if not is_tensor(shape):
        shape = shape if sizes is None else sizes
        shape = convert_to_tensor(shape, name="shape_as_tensor", preferred_dtype=dtypes.int32)
    if shape.shape.rank == 0:
        shape = array.reshape(shape, [1])
    return fill(shape, constant(_element(number, dtype), dtype), scope)


def _plain_sizes(shape: TensorLike) -> tuple[int, ...] | None:
    """The sizes, unless a tensor is among them."""
    items = as_list(shape)
    if any(is_tensor(item) for item in items):
        return None
    if isinstance(shape, np.ndarray):
        shape = shape.reshape(-1).tolist()
    sizes = TensorShape(shape if hasattr(shape, "__iter__") else [shape]).static
    if not shapes.is_known(sizes):
        raise ValueError(f"the shape {shapes.show(sizes)} has an unknown size; use tf.shape(x)")
    return sizes


def zeros(shape: TensorLike, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """A tensor of zeros."""
    with op_scope(name, "zeros", [shape]) as scope:
        return _filled(0, shape, dtype, scope)


def ones(shape: TensorLike, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """A tensor of ones."""
    with op_scope(name, "ones", [shape]) as scope:
        return _filled(1, shape, dtype, scope)


def _filled_like(number: int, x: TensorLike, dtype: Any, scope: str, optimize: bool) -> Tensor:
    tensor = convert_to_tensor(x, name="tensor")
    dtype = as_dtype(tensor.dtype if dtype is None else dtype).base_dtype
    if optimize and shapes.is_known(tensor.static_shape):
        return _filled(number, tensor.static_shape, dtype, scope)
    if dtype is tensor.dtype.base_dtype:
        return build_op("OnesLike" if number else "ZerosLike", tensor, name=scope)
    result = _filled(number, build_op("Shape", tensor), dtype, scope)
    result.set_shape(tensor.shape)
    return result


def zeros_like(
    tensor: TensorLike, dtype: Any = None, name: str | None = None, optimize: bool = True
) -> Tensor:
    """Zeros in the shape of `tensor`. With `optimize`, a known shape makes them a constant."""
    with op_scope(name, "zeros_like", [tensor]) as scope:
        return _filled_like(0, tensor, dtype, scope, optimize)


def ones_like(
    tensor: TensorLike, dtype: Any = None, name: str | None = None, optimize: bool = True
) -> Tensor:
    """Ones in the shape of `tensor`. With `optimize`, a known shape makes them a constant."""
    with op_scope(name, "ones_like", [tensor]) as scope:
        return _filled_like(1, tensor, dtype, scope, optimize)


def range(
    start: TensorLike,
    limit: TensorLike = None,
    delta: TensorLike = 1,
    dtype: Any = None,
    name: str | None = "range",
) -> Tensor:
    """The numbers from `start` up to but not including `limit`, or from 0 up to `start`."""
    if limit is None:
        start, limit = 0, start
    given = {"start": start, "limit": limit, "delta": delta}
    with op_scope(name, "Range", given.values()) as scope:
        bounds = [
            convert_to_tensor(x, None if is_tensor(x) else dtype, key) for key, x in given.items()
        ]
        found = {bound.dtype.base_dtype for bound in bounds}
        if dtype is None and not found <= set(_RANGE_DTYPES):
            raise TypeError(f"tf.range takes {list(_RANGE_DTYPES)}, but was given {list(found)}")
        dtype = as_dtype(dtype or max(found, key=_RANGE_DTYPES.index))
        return build_op("Range", *(_as_type(bound, dtype) for bound in bounds), name=scope)


def _as_type(bound: Tensor, dtype: DType) -> Tensor:
    if bound.dtype.base_dtype is dtype:
        return bound
    # A constant stays one, so that the range's length is known.
    is_constant = bound.op.type == "Const"
    return constant(get_static_value(bound), dtype) if is_constant else math.cast(bound, dtype)


def one_hot(
    indices: TensorLike,
    depth: TensorLike,
    on_value: TensorLike = None,
    off_value: TensorLike = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """Adds an axis of length `depth`: `on_value` at each index, and `off_value` elsewhere."""
    with op_scope(name, "one_hot", [indices, depth, on_value, off_value]) as scope:
        given = {
            key: convert_to_tensor(value, None if is_tensor(value) else dtype, key)
            for key, value in (("on_value", on_value), ("off_value", off_value))
            if value is not None
        }
        dtype = as_dtype(dtype or next((x.dtype for x in given.values()), dtypes.float32))
        if dtype is dtypes.string and len(given) < 2:
            raise TypeError("a one_hot of strings needs both on_value and off_value")
        on, off = (
            given[key] if key in given else constant(_element(number, dtype), dtype, name=key)
            for key, number in (("on_value", 1), ("off_value", 0))
        )
        return build_op("OneHot", indices, depth, on, off, axis=axis, T=dtype, name=scope)

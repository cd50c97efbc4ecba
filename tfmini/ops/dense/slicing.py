"""Slices: `tf.slice`, `tf.strided_slice`, and what `tensor[key]` builds."""

from __future__ import annotations

import builtins
import functools
import operator
from typing import Any

import numpy as np

from tfmini.framework.build import TensorLike, build_op, convert_to_tensor, is_tensor, op_scope
from tfmini.framework.gradient_rules import gradient
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.dense import array, math
from tfmini_core import dtypes
from tfmini_core.ops.array_slicing import MASKS

__all__ = ["newaxis", "slice", "strided_slice"]

newaxis = None


def slice(
    input_: TensorLike, begin: TensorLike, size: TensorLike, name: str | None = None
) -> Tensor:
    """The block of `size` that starts at `begin`. A size of -1 takes the rest of its axis."""
    return build_op("Slice", input_, begin, size, name=name)


@gradient("Slice")
def _slice_grad(op: Operation, g: Tensor) -> tuple[Tensor, None, None]:
    x, begin, _ = op.inputs
    index = begin.dtype.base_dtype
    after = array.shape(x, out_type=index) - array.shape(op.outputs[0], out_type=index) - begin
    padded = build_op("Pad", g, array.stack([begin, after], axis=1))
    padded.set_shape(x.shape)
    return padded, None, None


def strided_slice(
    input_: TensorLike,
    begin: TensorLike,
    end: TensorLike,
    strides: TensorLike = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Tensor:
    """Python's slicing, spelled out: bit i of each mask says how to read place i of the vectors."""
    if strides is None:
        strides = array.ones_like(begin)
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    attrs: dict[str, Any] = dict(zip(MASKS, masks))
    part = build_op("StridedSlice", input_, begin, end, strides, name=name, **attrs)
    if var is not None:
        vars(part)["assign"] = functools.partial(assign_slice, var, part.op)
    return part


def assign_slice(
    ref: TensorLike, slicing: Operation, value: TensorLike, name: str | None = None
) -> Tensor:
    """Sets the part of a variable that the StridedSlice op `slicing` reads."""
    masks = _masks(slicing)
    return build_op("StridedSliceAssign", ref, *slicing.inputs[1:], value, name=name, **masks)


def _masks(op: Operation) -> dict[str, Any]:
    return {name: op.attrs[name] for name in MASKS}


@gradient("StridedSlice")
def _strided_slice_grad(op: Operation, g: Tensor) -> tuple[Tensor, None, None, None]:
    x, *bounds = op.inputs
    shape = array.shape(x, out_type=bounds[0].dtype.base_dtype)
    return build_op("StridedSliceGrad", shape, *bounds, g, **_masks(op)), None, None, None


@gradient("StridedSliceGrad")
def _strided_slice_grad_grad(op: Operation, g: Tensor) -> tuple[None, None, None, None, Tensor]:
    return None, None, None, None, build_op("StridedSlice", g, *op.inputs[1:4], **_masks(op))


def get_item(tensor: TensorLike, key: Any) -> Tensor:
    """`tensor[key]`, for NumPy's basic indexing or one boolean mask."""
    if _is_mask(key):
        return array.boolean_mask(tensor, key)
    items = key if isinstance(key, tuple | list) else (key,)
    masks: dict[str, Any] = dict(MASKS)
    with op_scope(None, "strided_slice", [tensor]) as scope:
        bounds = []
        for position, item in enumerate(items):
            bound, flags = _encode(item)
            bounds.append(bound)
            for flag in flags:
                masks[flag] |= 1 << position
        wide = any(_is_wide(each) for bound in bounds for each in bound)
        dtype = dtypes.int64 if wide else dtypes.int32
        begin, end, strides = (
            convert_to_tensor([_as_type(bound[part], dtype) for bound in bounds], dtype, "stack")
            for part in range(3)
        )
        return strided_slice(tensor, begin, end, strides, name=scope, **masks)


def _is_mask(key: Any) -> bool:
    if is_tensor(key):
        return bool(key.dtype.is_bool)
    return isinstance(key, bool) or (isinstance(key, np.ndarray) and key.dtype == bool)


def _encode(item: Any) -> tuple[tuple[Any, Any, Any], list[str]]:
    """One item of a key as its begin, end and stride, and the masks that it sets a bit in."""
    if item is Ellipsis:
        return (0, 0, 1), ["ellipsis_mask"]
    if item is None:
        return (0, 0, 1), ["new_axis_mask"]
    if not isinstance(item, builtins.slice):
        index = _index(item)
        return (index, index + 1, 1), ["shrink_axis_mask"]
    ends = {"begin_mask": item.start, "end_mask": item.stop}
    start, stop = (0 if each is None else _index(each) for each in ends.values())
    step = 1 if item.step is None else _index(item.step)
    return (start, stop, step), [mask for mask, each in ends.items() if each is None]


def _index(item: Any) -> int | Tensor:
    if is_tensor(item) and item.dtype.is_integer and item.shape.rank in (0, None):
        return convert_to_tensor(item)
    try:
        return operator.index(item)
    except TypeError:
        raise TypeError(
            "an index must be an integer, a slice, `...`, tf.newaxis or a scalar integer tensor, "
            f"but is {item!r}; to pick several rows, use tf.gather"
        ) from None


def _is_wide(index: int | Tensor) -> bool:
    if isinstance(index, Tensor):
        return index.dtype.base_dtype is dtypes.int64
    return not dtypes.int32.min <= index <= dtypes.int32.max


def _as_type(index: int | Tensor, dtype: dtypes.DType) -> int | Tensor:
    return math.cast(index, dtype) if isinstance(index, Tensor) else index

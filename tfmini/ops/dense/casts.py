"""Conversions between dtypes."""

from typing import Any

import numpy as np

from tfmini.framework.build import TensorLike, build_op, convert_to_tensor, op_scope
from tfmini.framework.gradient_rules import gradient
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.dense.factories import Unary, described, on_values
from tfmini_core import dtypes
from tfmini_core.dtypes import DType, as_dtype

__all__ = [
    "cast",
    "saturate_cast",
    "to_complex64",
    "to_complex128",
    "to_double",
    "to_float",
    "to_int32",
    "to_int64",
]


def cast(x: TensorLike, dtype: Any, name: str | None = None) -> Tensor:
    """`x` as another dtype. Floats become integers by dropping the fraction."""
    target = as_dtype(dtype).base_dtype
    if isinstance(x, Tensor) and x.dtype.base_dtype is target:
        return x
    with op_scope(name, "Cast", [x]) as scope:

        def convert(values: TensorLike) -> Tensor:
            tensor = convert_to_tensor(values, name="x")
            if tensor.dtype.base_dtype is target:
                return tensor
            return build_op("Cast", tensor, DstT=target, name=scope)

        result: Tensor = on_values(x, convert)
        return result


@gradient("Cast")
def _cast_grad(op: Operation, g: Tensor) -> Tensor | None:
    source = op.inputs[0].dtype
    inexact = all(dtype.is_floating or dtype.is_complex for dtype in (source, g.dtype))
    return cast(g, source) if inexact else None


def widened(x: Tensor) -> Tensor:
    """float16 as float32, for a computation whose sums, squares or counts could pass 65,504."""
    return cast(x, dtypes.float32) if x.dtype.base_dtype is dtypes.float16 else x


def narrowed(result: Tensor, x: Tensor, name: str | None = None) -> Tensor:
    """A result of `widened(x)`, as float16 if `x` is."""
    return cast(result, x.dtype, name) if x.dtype.base_dtype is dtypes.float16 else result


def saturate_cast(value: TensorLike, dtype: Any, name: str | None = None) -> Tensor:
    """`cast`, after clamping to the range of `dtype`."""
    target = as_dtype(dtype).base_dtype
    with op_scope(name, "saturate_cast", [value]) as scope:
        x = convert_to_tensor(value, name="value")
        if float(x.dtype.min) < float(target.min):
            x = build_op("Maximum", x, _bound(target.min, x.dtype))
        if float(x.dtype.max) > float(target.max):
            x = build_op("Minimum", x, _bound(target.max, x.dtype))
        return cast(x, target, scope)


def _bound(limit: Any, dtype: DType) -> Any:
    """The value of `dtype` nearest to `limit` that is not beyond it."""
    bound = dtype.numpy.type(limit)
    beyond = abs(int(bound)) > abs(int(limit))  # as 2**31 - 1 is, once rounded to float32
    return np.nextafter(bound, dtype.numpy.type(0)) if beyond else bound


def _cast_to(public_name: str, dtype: DType, default_name: str) -> Unary:
    def apply(x: TensorLike, name: str | None = None) -> Tensor:
        return cast(x, dtype, name or default_name)

    return described(apply, public_name, f"`x` cast to {dtype.name}.")


to_float = _cast_to("to_float", dtypes.float32, "ToFloat")
to_double = _cast_to("to_double", dtypes.float64, "ToDouble")
to_int32 = _cast_to("to_int32", dtypes.int32, "ToInt32")
to_int64 = _cast_to("to_int64", dtypes.int64, "ToInt64")
to_complex64 = _cast_to("to_complex64", dtypes.complex64, "ToComplex64")
to_complex128 = _cast_to("to_complex128", dtypes.complex128, "ToComplex128")

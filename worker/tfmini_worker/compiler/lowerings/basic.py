"""Lowers the ops that pass values on, choose a branch, or check something."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tfmini_core.dtypes import Array, DType
from tfmini_worker.compiler.lowering import NATIVE_TYPES, lowering
from tfmini_worker.compiler.tensors import Tensor
from tfmini_worker.compiler.trace import Refusal, Trace
from tfmini_worker.environment import DEAD


@lowering("Const", any_types=True)
def constant(t: Trace, *, value: Array, dtype: DType) -> Tensor | Array:
    if dtype not in NATIVE_TYPES:
        return value  # for the message of an Assert, which only NumPy ever prints
    if value.size > 1 and not any(value.strides):
        return t.full(value.shape, value.flat[0], value.dtype)
    return t.constant(value)


@lowering("NoOp", "ControlTrigger")
def nothing(t: Trace) -> None:
    return None


@lowering(
    "Identity",
    "IdentityN",
    "StopGradient",
    "PreventGradient",
    "PlaceholderWithDefault",
    "LoopCond",
    any_rows=True,
    any_types=True,
)
def identity(t: Trace, value: Any) -> Any:
    return value


@lowering("EnsureShape")
def ensure_shape(t: Trace, x: Tensor) -> Tensor:
    return x  # the shape rule was the check


@lowering("Switch", static=[1], any_rows=True, any_types=True)
def switch(t: Trace, data: Any, predicate: Array) -> list[Any]:
    """Each outcome of the predicate gets code of its own, without the other branch."""
    return [DEAD, data] if predicate else [data, DEAD]


@lowering("Merge", any_rows=True, any_types=True)
def merge(t: Trace, inputs: list[Any]) -> list[Any]:
    index = next(index for index, value in enumerate(inputs) if value is not DEAD)
    return [inputs[index], t.constant(index, np.int32)]


@lowering("CheckNumerics")
def check_numerics(t: Trace, x: Tensor) -> Tensor:
    t.require(lambda e, x: e.call("fabs", x) < math.inf, x)
    return x


@lowering("Assert", any_types=True)
def assert_(t: Trace, condition: Tensor, data: list[Any]) -> None:
    if condition.shape != ():
        raise Refusal("the condition is not a scalar")
    known = condition.known
    if known is None or not known:
        t.require(lambda e, holds: holds, condition)

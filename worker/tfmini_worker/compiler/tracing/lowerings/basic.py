"""Lowers the ops that pass values on, or check something."""

from __future__ import annotations

import math
from typing import Any

from tfmini_core.dtypes import Array, DType
from tfmini_core.graph.ir import Node
from tfmini_worker.compiler.ir.program import IrTensor
from tfmini_worker.compiler.tracing.lowering import lowering
from tfmini_worker.compiler.tracing.scopes import Unsupported
from tfmini_worker.compiler.tracing.trace import Tracer


@lowering("Const", any_types=True)
def constant(t: Tracer, *, value: Array, dtype: DType) -> IrTensor | Array:
    if dtype not in t.types:
        return value  # for the message of an Assert, which only NumPy ever prints
    return t.constant(value)


@lowering("NoOp", "ControlTrigger")
def nothing(t: Tracer) -> None:
    return None


@lowering(
    "Identity",
    "IdentityN",
    "StopGradient",
    "PreventGradient",
    "PlaceholderWithDefault",
    "LoopCond",
    any_types=True,
)
def identity(t: Tracer, value: Any) -> Any:
    return value


@lowering("Switch", "Merge", any_types=True)
def branch(t: Tracer, *inputs: Any) -> None:
    raise AssertionError("the walk makes conditions of these")


@lowering("EnsureShape")
def ensure_shape(t: Tracer, x: IrTensor, *, node: Node) -> IrTensor:
    declared = node.attrs["shape"].dims
    if declared is None:
        return x
    return t.conform(x, [own if size is None else size for own, size in zip(x.shape, declared)])


@lowering("CheckNumerics")
def check_numerics(t: Tracer, x: IrTensor) -> IrTensor:
    t.require(lambda e, x: e.call("fabs", x) < math.inf, x)
    return x


@lowering("Assert", any_types=True)
def assert_(t: Tracer, condition: IrTensor, data: list[Any]) -> None:
    if condition.shape != ():
        raise Unsupported("the condition is not a scalar")
    if condition.known is None or not condition.known:
        t.require(lambda e, holds: holds, condition)

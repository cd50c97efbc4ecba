"""Kernels that only pass values on."""

from typing import Any

from tfmini_core.dtypes import Array
from tfmini_worker.registry import kernel


@kernel("Const")
def constant(*, value: Array) -> Array:
    return value


@kernel("NoOp", "ControlTrigger")
def nothing() -> None:
    return None


@kernel("Identity", "IdentityN", "StopGradient", "PreventGradient", "PlaceholderWithDefault")
def identity(value: Any) -> Any:
    return value

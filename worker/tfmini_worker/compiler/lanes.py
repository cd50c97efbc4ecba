"""The Emitter that formulas are given: one vector of positions in a fused loop."""

from __future__ import annotations

import typing

from tfmini_core.dtypes import DType, as_dtype
from tfmini_worker.compiler import driver, vector_math
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.types import I32, I64, Type
from tfmini_worker.compiler.native.values import Int, Operand, Value
from tfmini_worker.lanes import Emitter, Lanes


class LaneEmitter:
    def __init__(self, f: Builder, lanes: int, count: Int, status: Value | None = None) -> None:
        """Only the first `count` lanes are real. A failed `require` is recorded at `status`."""
        self._f, self._lanes, self._count, self._status = f, lanes, count, status

    def dtype(self, x: Value, /) -> DType:
        return as_dtype("bool" if x.type.kind == "bool" else f"{x.type.kind}{x.type.bits}")

    def like(self, x: Value, number: float, /) -> Value:
        return self._f.const(x.type, number)

    def cast(self, x: Value, dtype: DType, /) -> Value:
        wanted = Type.of(dtype.numpy)
        if x.type.is_float and dtype.is_integer and (wanted.bits < 32 or dtype.name == "uint32"):
            # As NumPy does, so that a value outside the range wraps.
            x = self._f.cast(x, I32 if wanted.bits < 32 else I64)
        elif x.type.is_float and dtype.name == "uint64":
            wrapped = self._f.cast(self._f.cast(x, I64), wanted)
            return self._f.select((x >= 0) & (x < 2.0**64), self._f.cast(x, wanted), wrapped)
        return self._f.cast(x, wanted)

    def select(self, condition: Value, x: Operand, y: Operand, /) -> Value:
        return self._f.select(condition, x, y)

    def call(self, function: str, /, *operands: Value) -> Value:
        return vector_math.call(self._f, function, *operands)

    def require(self, condition: Value, /) -> None:
        if self._status is None:
            raise TypeError("a formula that calls `require` must be mapped with can_fail=True")
        f = self._f
        with f.when(f.any_lane(~condition & f.first_lanes(self._count, self._lanes))):
            f.atomic_store(driver.FAILED, self._status, "monotonic")

    def trusting(self) -> LaneEmitter:
        """An emitter for a formula whose requirements are known to hold."""
        return _Trusting(self._f, self._lanes, self._count)

    def apply(self, formula: typing.Callable[..., Lanes], *operands: Value) -> Value:
        """Evaluates a formula from code that works with the builder's own values."""
        return typing.cast(Value, formula(typing.cast(Emitter, self), *operands))


class _Trusting(LaneEmitter):
    def require(self, condition: Value, /) -> None:
        return None

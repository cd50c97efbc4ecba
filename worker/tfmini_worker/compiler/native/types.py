"""The types of generated code. Unlike LLVM's, they know signedness and what a pointer points to."""

from __future__ import annotations

import functools
import struct
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from tfmini_core.forks import cached_property


@dataclass(frozen=True)
class Type:
    """A scalar, a vector of `lanes` scalars, or a pointer to scalars."""

    kind: Literal["float", "int", "uint", "bool", "pointer"]
    bits: int
    lanes: int = 1
    pointee: Type | None = None

    @staticmethod
    def of(dtype: DTypeLike) -> Type:
        """The type that holds a NumPy dtype."""
        return _BY_DTYPE[np.dtype(dtype)]

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def size(self) -> int:
        """The bytes that one lane takes in memory."""
        return max(self.bits // 8, 1)

    @cached_property
    def scalar(self) -> Type:
        return self.vector(1)

    @cached_property
    def pointer(self) -> Type:
        return Type("pointer", 64, pointee=self)

    @property
    def element(self) -> Type:
        """What this pointer points to."""
        if self.pointee is None:
            raise TypeError(f"{self} is not a pointer")
        return self.pointee

    def vector(self, lanes: int) -> Type:
        """This type with `lanes` lanes; one lane is a plain scalar."""
        return self if lanes == self.lanes else _with_lanes(self, lanes)

    @cached_property
    def ir(self) -> str:
        if self.lanes > 1:
            return f"<{self.lanes} x {self.scalar.ir}>"
        if self.is_float:
            return "float" if self.bits == 32 else "double"
        return "ptr" if self.kind == "pointer" else f"i{self.bits}"

    @property
    def suffix(self) -> str:
        """How the name of an overloaded intrinsic spells this type."""
        scalar = "p0" if self.kind == "pointer" else f"{'f' if self.is_float else 'i'}{self.bits}"
        return scalar if self.lanes == 1 else f"v{self.lanes}{scalar}"

    def literal(self, number: float) -> str:
        """The IR for `number` in every lane. Integers wrap; floats round, or overflow to inf."""
        if self.lanes > 1:
            return f"splat ({self.scalar.ir} {self.scalar.literal(number)})"
        if self.is_float:
            with np.errstate(over="ignore"):
                rounded = float(np.float32(number)) if self.bits == 32 else float(number)
            return "0x" + struct.pack(">d", rounded).hex().upper()
        if number != int(number):
            raise TypeError(f"{number} is not a value of type {self}")
        if self.kind == "pointer":
            return f"inttoptr (i64 {int(number)} to ptr)" if number else "null"
        if self.kind == "bool":
            return "true" if number else "false"
        half = 1 << (self.bits - 1)
        return str((int(number) + half) % (2 * half) - half)

    def __str__(self) -> str:
        return self.ir


@functools.cache  # so that each vector type spells its IR once
def _with_lanes(type: Type, lanes: int) -> Type:
    return replace(type, lanes=lanes)


BOOL = Type("bool", 1)  # a byte in memory, as in NumPy
I8, I16, I32, I64 = (Type("int", bits) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (Type("uint", bits) for bits in (8, 16, 32, 64))
F32, F64 = Type("float", 32), Type("float", 64)
BYTES = U8.pointer

_BY_DTYPE: dict[np.dtype[np.generic], Type] = {
    np.dtype(bool): BOOL,
    **{
        np.dtype(f"{each.kind}{each.bits}"): each
        for each in (I8, I16, I32, I64, U8, U16, U32, U64, F32, F64)
    },
}

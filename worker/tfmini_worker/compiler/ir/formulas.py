"""What a map computes at each position, as data: a short list of operations on scalars.

A formula is written as a Python function against `numerics.lanes`, and recorded by running it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tfmini_core.dtypes import DType, as_dtype
from tfmini_core.forks import cached_property

NumpyType: TypeAlias = np.dtype[Any]
ScalarFunction: TypeAlias = Callable[..., Any]

ARITHMETIC = ("+", "-", "*", "/", "//", "%", "&", "|", "^", "<<", ">>")
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_BOOL = np.dtype(bool)


class ScalarOp(NamedTuple):
    """`name` is an operator, `neg`, `literal`, `cast`, `select`, `require` or a C function's."""

    name: str
    operands: tuple[int, ...]  # the inputs come first in this numbering, and then the operations
    dtype: NumpyType
    literal: str = ""  # as text, in which 0.0 differs from -0.0 and a NaN equals itself

    @property
    def number(self) -> float:
        return float(self.literal) if self.dtype.kind == "f" else int(self.literal)


@dataclass(frozen=True)
class Formula:
    inputs: tuple[NumpyType, ...]
    operations: tuple[ScalarOp, ...]
    results: tuple[int, ...]

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.inputs, self.operations, self.results))

    @cached_property
    def outputs(self) -> tuple[NumpyType, ...]:
        dtypes = (*self.inputs, *(each.dtype for each in self.operations))
        return tuple(dtypes[result] for result in self.results)

    @cached_property
    def can_fail(self) -> bool:
        return any(each.name == "require" for each in self.operations)

    def unchecked(self) -> Formula:
        """For inputs that are known to meet its requirements."""
        holds = ScalarOp("literal", (), _BOOL, "1")
        kept = (holds if each.name == "require" else each for each in self.operations)
        return replace(self, operations=tuple(kept))

    def __str__(self) -> str:
        names = [f"x{index}" for index in range(len(self.inputs))]
        steps: list[str] = []
        for each in self.operations:
            operands = [names[index] for index in each.operands]
            names.append(each.literal or f"v{len(steps)}")
            if each.name in ARITHMETIC + COMPARISONS:
                steps.append(f"{names[-1]} = {f' {each.name} '.join(operands)}")
            elif each.name != "literal":
                function = each.dtype.name if each.name == "cast" else each.name
                steps.append(f"{names[-1]} = {function}({', '.join(operands)})")
        return "{" + "; ".join([*steps, ", ".join(names[index] for index in self.results)]) + "}"


def record(
    function: ScalarFunction, dtypes: tuple[NumpyType, ...], **keywords: Hashable
) -> Formula:
    """The formula `function(emitter, *inputs, **keywords)`, which gives a scalar or a tuple."""
    recorder = _Recorder(len(dtypes))
    inputs = (_Scalar(recorder, index, dtype) for index, dtype in enumerate(dtypes))
    made = function(recorder, *inputs, **keywords)
    results = made if isinstance(made, tuple) else (made,)
    return Formula(dtypes, tuple(recorder.operations), tuple(each.index for each in results))


def _operator(name: str, reflected: bool = False) -> Callable[[_Scalar, _Scalar | float], _Scalar]:
    def apply(self: _Scalar, other: _Scalar | float) -> _Scalar:
        operands = self, self.recorder.like(self, other)
        dtype = _BOOL if name in COMPARISONS else self.dtype
        return self.recorder.add(name, operands[::-1] if reflected else operands, dtype)

    return apply


@dataclass(eq=False)
class _Scalar:
    recorder: _Recorder
    index: int
    dtype: NumpyType

    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", reflected=True)
    __floordiv__, __mod__, __lshift__, __rshift__ = map(_operator, ("//", "%", "<<", ">>"))
    __and__, __or__, __xor__ = map(_operator, "&|^")
    __lt__, __le__, __gt__, __ge__, eq, ne = map(_operator, COMPARISONS)

    def __neg__(self) -> _Scalar:
        return self.recorder.add("neg", (self,), self.dtype)

    def __invert__(self) -> _Scalar:
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on its inputs; use `select`")


class _Recorder:
    """An Emitter that records its operations instead of computing them."""

    def __init__(self, input_count: int) -> None:
        self._input_count = input_count
        self.operations: list[ScalarOp] = []

    def add(
        self, name: str, operands: tuple[_Scalar, ...], dtype: NumpyType, literal: str = ""
    ) -> _Scalar:
        self.operations.append(ScalarOp(name, tuple(x.index for x in operands), dtype, literal))
        return _Scalar(self, self._input_count + len(self.operations) - 1, dtype)

    def dtype(self, x: _Scalar, /) -> DType:
        return as_dtype(x.dtype)

    def like(self, x: _Scalar, number: _Scalar | float, /) -> _Scalar:
        if not isinstance(number, _Scalar):
            if x.dtype.kind != "f" and number != int(number):
                raise TypeError(f"{number} is not a value of type {x.dtype}")
            literal = float(number) if x.dtype.kind == "f" else int(number)
            return self.add("literal", (), x.dtype, repr(literal))
        if number.dtype != x.dtype:
            raise TypeError(f"expected {x.dtype}, got {number.dtype}; use `cast`")
        return number

    def cast(self, x: _Scalar, dtype: DType, /) -> _Scalar:
        return x if dtype.numpy == x.dtype else self.add("cast", (x,), dtype.numpy)

    def select(self, condition: _Scalar, x: _Scalar | float, y: _Scalar | float, /) -> _Scalar:
        typed = next(each for each in (x, y) if isinstance(each, _Scalar))
        choices = self.like(typed, x), self.like(typed, y)
        return self.add("select", (condition, *choices), typed.dtype)

    def call(self, function: str, /, *operands: _Scalar) -> _Scalar:
        return self.add(function, operands, operands[0].dtype)

    def require(self, condition: _Scalar, /) -> None:
        self.add("require", (condition,), _BOOL)

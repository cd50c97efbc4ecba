"""Run-time values, whose operators emit instructions, so index arithmetic reads as Python.

An `Int` is a Python integer or a run-time one: the same expression serves both, and folds when
it can. Python numbers take the type of the other operand, and scalars spread over its lanes.
`//` and `%` truncate as in C, so they agree with Python on non-negative numbers only.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeAlias, overload

from tfmini_worker.compiler.native.types import Type

if TYPE_CHECKING:
    from tfmini_worker.compiler.native.emitter import Frame
    from tfmini_worker.compiler.native.instructions import Instructions

Int: TypeAlias = "int | Value"
Operand: TypeAlias = "float | Value"
Condition: TypeAlias = "bool | Value"


def _operator(symbol: str, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    def apply(self: Value, other: Operand) -> Value:
        left, right = (other, self) if reflected else (self, other)
        return self.builder.arithmetic(symbol, left, right)

    return apply


def _comparison(symbol: str) -> Callable[[Value, Operand], Value]:
    return lambda self, other: self.builder.compare(symbol, self, other)


class Value:
    """The result of an instruction, an argument or a constant. Compare with `eq` and `ne`."""

    __slots__ = ("builder", "frame", "name", "type")

    def __init__(self, builder: Instructions, type: Type, name: str, frame: Frame | None) -> None:
        self.builder, self.type, self.name = builder, type, name
        self.frame = frame  # the function that defines it; None for a constant

    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", reflected=True)
    __mod__, __rmod__ = _operator("%"), _operator("%", reflected=True)
    __and__, __rand__ = _operator("&"), _operator("&", reflected=True)
    __or__, __ror__ = _operator("|"), _operator("|", reflected=True)
    __xor__, __rxor__ = _operator("^"), _operator("^", reflected=True)
    __lshift__, __rlshift__ = _operator("<<"), _operator("<<", reflected=True)
    __rshift__, __rrshift__ = _operator(">>"), _operator(">>", reflected=True)
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")
    eq, ne = _comparison("=="), _comparison("!=")

    def __neg__(self) -> Value:
        if self.type.is_float:
            return self.builder.emit(self.type, f"fneg {self.builder.typed(self)}")
        return 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("a run-time value has no truth while code is built; use `when` or `select`")

    def __repr__(self) -> str:
        return f"<{self.type} {self.name}>"


@overload
def ceil_div(count: int, size: int) -> int: ...
@overload
def ceil_div(count: Int, size: Int) -> Int: ...
def ceil_div(count: Int, size: Int) -> Int:
    """How many pieces of `size` cover `count`. A run-time `count` must not be negative."""
    return (count + (size - 1)) // size


@overload
def round_up(count: int, size: int) -> int: ...
@overload
def round_up(count: Int, size: Int) -> Int: ...
def round_up(count: Int, size: Int) -> Int:
    """The least multiple of `size` that is at least `count`."""
    return ceil_div(count, size) * size


@overload
def least(x: int, y: int) -> int: ...
@overload
def least(x: Int, y: Int) -> Int: ...
def least(x: Int, y: Int) -> Int:
    value = x if isinstance(x, Value) else y
    return value.builder.min(x, y) if isinstance(value, Value) else min(x, y)


@overload
def greatest(x: int, y: int) -> int: ...
@overload
def greatest(x: Int, y: Int) -> Int: ...
def greatest(x: Int, y: Int) -> Int:
    value = x if isinstance(x, Value) else y
    return value.builder.max(x, y) if isinstance(value, Value) else max(x, y)


@overload
def choose(condition: Condition, if_true: Value, if_false: Value) -> Value: ...
@overload
def choose(condition: Condition, if_true: Int, if_false: Int) -> Int: ...
def choose(condition: Condition, if_true: Int, if_false: Int) -> Int:
    """`if_true if condition else if_false`; unlike `select`, it keeps Python integers."""
    if if_true == if_false:
        return if_true
    if isinstance(condition, Value):
        return condition.builder.select(condition, if_true, if_false)
    return if_true if condition else if_false


def product(factors: Iterable[Int]) -> Int:
    result: Int = 1
    for factor in factors:
        result = factor * result
    return result

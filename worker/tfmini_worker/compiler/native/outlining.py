"""Puts code into a kernel of its own, which is compiled once for all callers that can share it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import is_dataclass, replace
from typing import Any, Concatenate, ParamSpec, TypeVar

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.emitter import Kernel
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.types import I64, Type
from tfmini_worker.compiler.native.values import Int, Value

_Arguments = ParamSpec("_Arguments")
_Leaf = TypeVar("_Leaf")


class _Parameter:
    """Stands for a run-time value in the key of a cached kernel."""


_PARAMETER = _Parameter()


def outlined(
    emit: Callable[Concatenate[Builder, _Arguments], None],
) -> Callable[Concatenate[Builder, _Arguments], None]:
    """Makes `emit(f, *arguments)` emit a call to a kernel that holds its code.

    Each `Value` among the arguments, also in tuples and frozen dataclasses, becomes a parameter
    of the kernel. All else is baked in, and must be hashable.
    """

    @functools.lru_cache(maxsize=512)
    def kernel(target: Target, key: tuple[Any, ...], parameters: tuple[Type, ...]) -> Kernel:
        f = Builder(parameters, target=target)
        values = iter(f.arguments)
        arguments, named = _substitute(key, _Parameter, lambda _: next(values))
        emit(f, *arguments, **dict(named))
        return f.finish()

    def call(f: Builder, /, *arguments: _Arguments.args, **named: _Arguments.kwargs) -> None:
        values: list[Value] = []

        def to_parameter(value: Value) -> _Parameter:
            values.append(value)
            return _PARAMETER

        key = _substitute((arguments, tuple(named.items())), Value, to_parameter)
        f.call(kernel(f.target, key, tuple(value.type for value in values)), *values)

    return call


def as_dynamic(f: Builder, number: Int) -> Value:
    """`number` as an argument that an outlined kernel takes at run time, even if it is constant."""
    return f.coerce(number, I64)


def _substitute(tree: Any, kind: type[_Leaf], change: Callable[[_Leaf], object]) -> Any:
    if isinstance(tree, kind):
        return change(tree)
    if isinstance(tree, tuple):
        return tuple(_substitute(each, kind, change) for each in tree)
    if is_dataclass(tree) and not isinstance(tree, Type | type):
        fields = {name: _substitute(each, kind, change) for name, each in vars(tree).items()}
        return replace(tree, **fields)
    return tree

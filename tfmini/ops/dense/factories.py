"""Factories for families of similar op constructors, and the helpers that constructors share."""

import re
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from tfmini.framework.build import TensorLike, build_op, op_scope
from tfmini.framework.composite import Composite
from tfmini.framework.tensor import Tensor

F = TypeVar("F")


class Unary(Protocol):
    def __call__(self, x: TensorLike, name: str | None = None) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor: ...


def described(function: F, name: str, doc: str) -> F:
    """Gives a factory's function the name and docstring that `help` shows."""
    for attribute, value in {"__name__": name, "__qualname__": name, "__doc__": doc}.items():
        setattr(function, attribute, value)
    return function


def on_values(x: Any, function: Callable[[Tensor], Tensor]) -> Any:
    """`function(x)`, but a SparseTensor or IndexedSlices stays sparse and has its values mapped."""
    values = getattr(x, "values", None) if isinstance(x, Composite) else None
    if values is None:
        return function(x)
    return x.with_components([function(t) if t is values else t for t in x.components()])


def unary(public_name: str, op_type: str, doc: str, keeps_zero: bool = False) -> Unary:
    """An op that `keeps_zero` maps 0 to 0, and so takes a SparseTensor too."""

    def apply(x: TensorLike, name: str | None = None) -> Tensor:
        if not (keeps_zero and getattr(x, "overrides_tensor_operators", False)):
            return build_op(op_type, x, name=name)
        with op_scope(name, op_type, [x]) as scope:
            result: Tensor = on_values(x, lambda values: build_op(op_type, values, name=scope))
            return result

    return described(apply, public_name, doc)


def binary(public_name: str, op_type: str, doc: str, default_name: str | None = None) -> Binary:
    def apply(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
        return build_op(op_type, x, y, name=name or default_name)

    return described(apply, public_name, doc)


def name_for(op_type: str) -> str:
    """`segment_sum` for SegmentSum."""
    return re.sub("(?<=.)(?=[A-Z])", "_", op_type).lower()


def either(**spellings: Any) -> Any:
    """The value of an argument that has an old and a new name, or None if neither was given."""
    given = {name: value for name, value in spellings.items() if value is not None}
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} are the same argument; give only one of them")
    return next(iter(given.values()), None)

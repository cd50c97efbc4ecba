"""Static shapes, and the algebra that shape rules are written in.

A shape is a tuple of sizes, with None for an unknown size; it is None when even the rank is
unknown. A contradiction raises ValueError, giving the requirement and the values found.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias, TypeGuard

Dim: TypeAlias = int | None
Dims: TypeAlias = tuple[Dim, ...]
Shape: TypeAlias = Dims | None


@dataclass(frozen=True, slots=True)
class ShapeAttr:
    """A shape as an attribute's value, where a bare tuple would be a list of integers."""

    dims: Shape


def show(shape: Shape) -> str:
    if shape is None:
        return "<unknown>"
    return f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"


def is_known(shape: Shape) -> TypeGuard[tuple[int, ...]]:
    return shape is not None and None not in shape


def product(dims: Iterable[Dim] | None) -> Dim:
    """The number of elements, where it is known."""
    shape = None if dims is None else tuple(dims)
    return math.prod(shape) if is_known(shape) else None


def total(dims: Iterable[Dim]) -> Dim:
    shape = tuple(dims)
    return sum(shape) if is_known(shape) else None


def compatible(a: Shape, b: Shape) -> bool:
    if a is None or b is None or a == b:
        return True
    return len(a) == len(b) and all(x is None or y is None or x == y for x, y in zip(a, b))


def merge_dim(a: Dim, b: Dim, what: str = "dimensions") -> Dim:
    if a is not None and b is not None and a != b:
        raise ValueError(f"{what} must be equal, but are {a} and {b}")
    return b if a is None else a


def merge(a: Shape, b: Shape, what: str = "shapes") -> Shape:
    """All that is known of two shapes that must be the same."""
    if a is None or b is None or a == b:
        return b if a is None else a
    if not compatible(a, b):
        raise ValueError(f"{what} must be equal, but are {show(a)} and {show(b)}")
    return tuple(y if x is None else x for x, y in zip(a, b))


def relax(a: Shape, b: Shape) -> Shape:
    """The most that can be said of a value that has one shape or the other."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b))


def with_rank(shape: Shape, rank: int, what: str = "the shape") -> Dims:
    if shape is None:
        return (None,) * rank
    if len(shape) != rank:
        raise ValueError(f"{what} must have rank {rank}, but is {show(shape)}")
    return shape


def with_rank_at_least(shape: Shape, rank: int, what: str = "the shape") -> Shape:
    if shape is not None and len(shape) < rank:
        raise ValueError(f"{what} must have rank {rank} or more, but is {show(shape)}")
    return shape


def concatenate(*parts: Shape) -> Shape:
    if any(part is None for part in parts):
        return None
    return tuple(dim for part in parts for dim in part or ())


def normalize_axis(axis: int, rank: int, what: str = "axis") -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"{what} must be in [{-rank}, {rank}), but is {axis}")
    return axis % rank


def broadcast(a: Shape, b: Shape) -> Shape:
    if a is None or b is None:
        return None
    if a == b:
        return a
    rank = max(len(a), len(b))
    result: list[Dim] = []
    for x, y in zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b):
        if x == 1 or y == 1:
            result.append(y if x == 1 else x)
        elif x is None or y is None or x == y:
            result.append(y if x is None else x)
        else:
            raise ValueError(
                f"dimensions must be equal or 1 to broadcast, but are {x} and {y} "
                f"in {show(a)} and {show(b)}"
            )
    return tuple(result)

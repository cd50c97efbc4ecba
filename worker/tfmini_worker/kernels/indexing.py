"""What the kernels that take indices share: reading them, and checking them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfmini_core import shapes
from tfmini_core.dtypes import Array
from tfmini_core.errors import InvalidArgumentError


def integers(vector: Array) -> tuple[int, ...]:
    return tuple(vector.reshape(-1).tolist())


def known(shape: shapes.Shape) -> tuple[int, ...]:
    """The shape that a rule gives for real values, in which nothing is unknown."""
    assert shapes.is_known(shape)
    return shape


def zeros(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """Zeros, or empty strings."""
    return np.full(shape, b"", object) if dtype.hasobject else np.zeros(shape, dtype)


def block(x: Array, starts: Sequence[int], sizes: Sequence[int]) -> Array:
    """A view of part of `x`. The ellipsis keeps a scalar an array."""
    key: tuple[Any, ...] = (*(slice(at, at + size) for at, size in zip(starts, sizes)), ...)
    view: Array = x[key]
    return view


def check_indices(indices: Array, limit: int, what: str = "indices") -> None:
    """Raises unless every index is in [0, limit). NumPy would wrap a negative one around."""
    if not indices.size or (indices.min() >= 0 and indices.max() < limit):
        return
    place = _first((indices < 0) | (indices >= limit))
    raise InvalidArgumentError.of(f"{_item(what, place)} = {indices[place]} is not in [0, {limit})")


def check_coordinates(coordinates: Array, shape: Sequence[int], what: str = "indices") -> None:
    """Raises unless each vector along the last axis names a place in `shape`."""
    outside = (coordinates < 0) | (coordinates >= np.array(shape, np.int64))
    if outside.any():
        *place, axis = _first(outside)
        vector = coordinates[tuple(place)].tolist()
        raise InvalidArgumentError.of(
            f"{_item(what, place)} = {vector} does not index into shape {list(shape)}: "
            f"{vector[axis]} is not in [0, {shape[axis]})"
        )


def flat_positions(coordinates: Array, shape: Sequence[int], what: str = "indices") -> Array:
    """The row-major position in `shape` of each vector along the last axis, checked."""
    check_coordinates(coordinates, shape, what)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    positions: Array = np.asarray(coordinates @ np.array(strides, np.int64))
    return positions


def _first(mask: Array) -> tuple[int, ...]:
    return tuple(int(each) for each in np.unravel_index(mask.argmax(), mask.shape))


def _item(what: str, place: Sequence[int]) -> str:
    return f"{what}[{','.join(map(str, place))}]" if place else what

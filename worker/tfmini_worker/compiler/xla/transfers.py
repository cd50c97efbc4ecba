"""Pads a program's inputs to the sizes of its code, and cuts the padding off its results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_worker.compiler.boundary.handles import ListValue
from tfmini_worker.compiler.ir.program import IrList
from tfmini_worker.compiler.xla.list_values import CLEARED, EMPTY, FULL, PaddedList
from tfmini_worker.compiler.xla.padded_sizes import ListAxis, PaddedSizes
from tfmini_worker.gpu.buffers import to_host


def blank(padded: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """What padding holds, which no result may depend on."""
    return np.zeros(padded, dtype)


def pad(x: Any, padded: tuple[int, ...]) -> Array:
    """Pads on the host, since doing it on the GPU would compile a kernel for each shape."""
    result = blank(padded, x.dtype)
    result[_corner(x.shape)] = to_host([x])[0]
    return result


def unpad(x: Any, shape: Sequence[int]) -> Array:
    return np.array(np.asarray(x)[_corner(shape)])


def list_sizes(lst: IrList, value: ListValue) -> Iterator[tuple[ListAxis, int]]:
    greatest = map(max, zip((0,) * (lst.rank or 0), *value.shapes.values()))
    return ((ListAxis(lst, axis), size) for axis, size in enumerate((value.length, *greatest)))


def packed(lst: IrList, value: ListValue, padded: PaddedSizes) -> PaddedList:
    places, element = padded.places(lst), padded.element(lst)
    states, shapes = np.full(places, EMPTY), np.zeros((places, len(element)), np.int64)
    tensors = np.zeros((places, *element), lst.dtype)
    for place, shape in value.shapes.items():
        states[place], shapes[place] = CLEARED, shape
    for place, x in value.tensors.items():
        states[place], tensors[place, ...][_corner(x.shape)] = FULL, x
    return PaddedList(np.int64(value.length), states, shapes, tensors)


def unpacked(made: PaddedList) -> ListValue:
    length, states, sizes, rows = map(np.asarray, made)
    filled = np.flatnonzero(states[:length] != EMPTY).tolist()
    shapes = {place: tuple(sizes[place].tolist()) for place in filled}
    tensors = {i: unpad(rows[i], shapes[i]) for i in filled if states[i] == FULL}
    return ListValue(int(length), tensors, shapes)


def _corner(shape: Sequence[int]) -> tuple[slice, ...]:
    return tuple(map(slice, shape))

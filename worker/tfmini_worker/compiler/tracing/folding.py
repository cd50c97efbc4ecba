"""Constant folding of small tensors, also of those that hold symbolic sizes, such as shapes.

Symbolic sizes are folded in NumPy arrays of objects.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import Primitive
from tfmini_worker.compiler.ir.sizes import Size, constants, is_nonnegative, maximum, minimum

MOVES = (p.Reshape, p.Broadcast, p.Transpose, p.Slice, p.Concatenate)


class Undecided(Exception):
    """Only the running code can work it out."""


def _is_at_most(a: Size, b: Size) -> int:
    if not (is_nonnegative(b - a) or is_nonnegative(a - b - 1)):
        raise Undecided
    return int(is_nonnegative(b - a))


def _is_equal(a: Size, b: Size) -> int:
    return int(a == b or (_is_at_most(a, b) and _is_at_most(b, a)))


def _divided(dividend: Size, divisor: Size) -> Size:
    if not is_nonnegative(divisor - 1):
        raise Undecided
    return dividend // divisor


_OPS: dict[str, Callable[..., Size]] = {
    "Add": operator.add,
    "AddV2": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Cast": lambda size: size,
    "Maximum": maximum,
    "Minimum": minimum,
    "FloorDiv": _divided,
    "FloorMod": lambda a, b: a - _divided(a, b) * b,
    "Equal": _is_equal,
    "NotEqual": lambda a, b: 1 - _is_equal(a, b),
    "LessEqual": _is_at_most,
    "Less": lambda a, b: _is_at_most(a + 1, b),
    "GreaterEqual": lambda a, b: _is_at_most(b, a),
    "Greater": lambda a, b: _is_at_most(b + 1, a),
}
_CHOICES = ("Select", "SelectV2")
_COMBINERS = {"sum": "Add", "product": "Mul", "max": "Maximum", "min": "Minimum"}


def is_arithmetic(primitive: Primitive) -> bool:
    return isinstance(primitive, p.Map) and primitive.op in _OPS


def fold(primitive: Primitive, inputs: Sequence[Array], shape: tuple[int, ...]) -> Array:
    """The one output. Only the `MOVES` take arrays of other things than sizes."""
    match primitive, inputs:
        case p.Reshape(), [x]:
            return np.reshape(x, shape)
        case p.Broadcast(), [x]:
            return np.broadcast_to(x, shape)
        case p.Transpose(permutation), [x]:
            return np.transpose(x, permutation)
        case p.Slice(starts, steps), [x] if (firsts := constants(starts)) is not None:
            for axis, (start, step, size) in enumerate(zip(firsts, steps, shape)):
                x = np.take(x, start + step * np.arange(size), axis)
            return np.asarray(x)
        case p.Concatenate(axis), _:
            return np.concatenate(inputs, axis)
        case p.FromSize(size), []:
            return np.array(size, object)
        case p.Iota(), []:
            return np.arange(*shape).astype(object)
        case p.Map(_, op), _ if op in _OPS:
            return np.asarray(np.frompyfunc(_OPS[op], len(inputs), 1)(*inputs), object)
        case p.Map(_, op), [condition, x, y] if op in _CHOICES:
            return np.where(condition.astype(bool), x, y)
        case p.Reduce(combiner, (0,)), [x] if combiner in _COMBINERS and x.ndim == 1 and x.size:
            return np.array(functools.reduce(_OPS[_COMBINERS[combiner]], x), object)
        case p.Gather(), [x, indices] if len(x) == 1 and _are_inside(indices, x.shape[2]):
            return np.asarray(np.take(x, indices[0].astype(int), 2))
    raise Undecided


def _are_inside(indices: Any, length: int) -> bool:
    return all(isinstance(index, int) and 0 <= index < length for index in indices.flat)

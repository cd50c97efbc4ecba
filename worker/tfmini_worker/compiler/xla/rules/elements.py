"""Sizes, formulas, and the primitives that only move elements."""

from __future__ import annotations

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import Instruction
from tfmini_worker.compiler.ir.sizes import Size, Sizes, constants
from tfmini_worker.compiler.xla.formula_code import evaluate
from tfmini_worker.compiler.xla.padded_sizes import bound_axes
from tfmini_worker.compiler.xla.translation import Translation, Value, along, fitted, rule, take

_GREATEST_SYMBOL = 1 << 31  # so that arithmetic on sizes cannot overflow


@rule(p.ToSize)
def to_size(t: Translation, primitive: p.ToSize, each: Instruction, x: Value) -> None:
    if x.dtype.itemsize > 4:
        t.require(abs(x.astype(np.float32)) <= _GREATEST_SYMBOL)
    t.bind(each.binds[0], x)


@rule(p.FromSize)
def from_size(t: Translation, primitive: p.FromSize, each: Instruction) -> Value:
    return jnp.asarray(t.size(primitive.size), np.int64)


@rule(p.Guard)
def guard(t: Translation, primitive: p.Guard, each: Instruction) -> None:
    size = t.size(primitive.size)
    t.require(size == 0 if primitive.relation == "==" else size >= 0)


@rule(p.Map)
def map_(t: Translation, primitive: p.Map, each: Instruction, *inputs: Value) -> Value:
    (result,), holds = evaluate(primitive.formula, inputs)
    shape = t.padded.shape(each.outputs[0])
    if each.can_fail and holds is not True:
        t.require(jnp.broadcast_to(holds, shape), each.outputs[0].shape)
    return jnp.broadcast_to(result, shape)


@rule(p.Iota)
def iota(t: Translation, primitive: p.Iota, each: Instruction) -> Value:
    return lax.iota(each.outputs[0].dtype, *t.padded.shape(each.outputs[0]))


@rule(p.Broadcast)
def broadcast(t: Translation, primitive: p.Broadcast, each: Instruction, x: Value) -> Value:
    return jnp.broadcast_to(x, t.padded.shape(each.outputs[0]))


@rule(p.Transpose)
def transpose(t: Translation, primitive: p.Transpose, each: Instruction, x: Value) -> Value:
    return x.transpose(primitive.permutation)


@rule(p.Reshape)
def reshape(t: Translation, primitive: p.Reshape, each: Instruction, x: Value) -> Value:
    """Leading and trailing axes that both shapes share keep their padding. The rest is moved."""
    old, new = ([n for n in y.shape if n != 1] for y in (*each.inputs, *each.outputs))
    outer = inner = 1
    while old and new and old[0] == new[0]:
        outer *= t.padded.of(new.pop(0))
        del old[0]
    while old and new and old[-1] == new[-1]:
        inner *= t.padded.of(new.pop())
        del old[-1]
    if not x.size:
        return t.zeros(each.outputs[0])
    width = math.gcd(_last_constants(old), _last_constants(new))
    rows = x.reshape(outer, -1, width * inner)
    count = math.prod(map(t.padded.of, new)) // width
    if constants(old[1:] + new[1:]) is None:
        rows = take(rows, _places(t, old, _positions(t, new, count, width)) // width, 1)
    return fitted(rows, (outer, count, width * inner)).reshape(t.padded.shape(each.outputs[0]))


def _last_constants(shape: Sequence[Size]) -> int:
    """The product of the constants at its end."""
    tails = (constants(shape[start:]) for start in range(len(shape) + 1))
    return math.prod(next(tail for tail in tails if tail is not None))


def _positions(t: Translation, shape: Sequence[Size], count: int, width: int) -> Value:
    """The row-major position in a tensor of every `width`-th element of its array."""
    padded = [t.padded.of(size) for size in shape]
    return _renumbered(jnp.arange(count) * width, padded, [t.size(size) for size in shape])


def _places(t: Translation, shape: Sequence[Size], positions: Value) -> Value:
    sizes = [t.size(size) for size in shape]
    return _renumbered(positions, sizes, [t.padded.of(size) for size in shape])


def _renumbered(numbers: Value, old: Sequence[Value], new: Sequence[Value]) -> Value:
    """Row-major positions in one shape, as those of the same coordinates in another."""
    result: Value = 0
    stride = 1
    for before, after in zip(old[:0:-1], new[:0:-1]):
        numbers, coordinate = jnp.divmod(numbers, jnp.maximum(before, 1))
        result, stride = result + coordinate * stride, stride * after
    return result + numbers * stride


@rule(p.Slice)
def slice_(t: Translation, primitive: p.Slice, each: Instruction, x: Value) -> Value:
    ranges = zip(primitive.starts, primitive.steps, each.outputs[0].shape)
    for axis, (start, step, size) in enumerate(ranges):
        count, first, length = t.padded.of(size), t.size(start), x.shape[axis]
        if (
            isinstance(first, int)
            and 0 <= first < length
            and 0 <= first + (count - 1) * step < length
        ):
            if step < 0:
                x, first, step = jnp.flip(x, axis), length - 1 - first, -step
            x = lax.slice_in_dim(x, first, first + (count - 1) * step + 1, step, axis)
        elif step == 1 and isinstance(size, int) and size <= length:
            x = lax.dynamic_slice_in_dim(x, first, size, axis)
        else:
            x = take(x, first + step * jnp.arange(count), axis)
    return x


@rule(p.Pad)
def pad(t: Translation, primitive: p.Pad, each: Instruction, x: Value, fill: Value) -> Value:
    shape = t.padded.shape(each.outputs[0])
    x = t.masked(x, each.inputs[0], fill)
    return placed(t, x, fill, primitive.starts, primitive.steps, shape)


def placed(
    t: Translation, x: Value, fill: Value, starts: Sizes, steps: Sequence[int], shape: Sequence[int]
) -> Value:
    """`Pad`, for an array whose own padding has been filled."""
    edges, fill = [(0, 0, 0)] * x.ndim, jnp.asarray(fill, x.dtype)
    if not x.size:
        return jnp.full(shape, fill)
    for axis, (start, step, length) in enumerate(zip(starts, steps, shape)):
        count = x.shape[axis]
        if isinstance(start, int) and step > 0 and 0 <= start <= length:
            edges[axis] = start, length - start - (count - 1) * step - 1, step - 1
        else:
            sources, gaps = jnp.divmod(jnp.arange(length) - t.size(start), step)
            is_hit = (gaps == 0) & (sources >= 0) & (sources < count)
            x = jnp.where(along(axis, x.ndim, is_hit), take(x, sources, axis), fill)
    return lax.pad(x, fill, edges)


@rule(p.Concatenate)
def concatenate(
    t: Translation, primitive: p.Concatenate, each: Instruction, *parts: Value
) -> Value:
    """Joins the padded parts, and then copies each later one back over the padding before it."""
    axis, joined = primitive.axis, lax.concatenate(parts, primitive.axis)
    start: Size = 0
    for part, tensor in zip(parts, each.inputs):
        if not isinstance(start, int):
            joined = lax.dynamic_update_slice_in_dim(joined, part, t.size(start), axis)
        start = tensor.shape[axis] + start
    return t.fit(joined, each.outputs[0])


@rule(p.Choose)
def choose(
    t: Translation, primitive: p.Choose, each: Instruction, predicate: Value, *choices: Value
) -> Value:
    result = each.outputs[0]
    for symbol, axis in bound_axes(each.binds, result).items():
        t.bind(symbol, jnp.where(predicate, *(t.size(x.shape[axis]) for x in each.inputs[1:])))
    return jnp.where(predicate, *(t.fit(x, result) for x in choices))

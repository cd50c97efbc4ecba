"""Maps, and the primitives that only move elements.

A join copies each piece into its part of the result. Fusion then has the loop that computes a piece
store it there in the first place.
"""

from __future__ import annotations

import itertools

import numpy as np

from tfmini_worker.compiler.cpu.selection import Selection, rule
from tfmini_worker.compiler.cpu.statements import Dynamic, Out
from tfmini_worker.compiler.cpu.views import View
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import Instruction
from tfmini_worker.compiler.native.searching import emit_iota

_MAX_STORED = 1 << 12  # elements of a range that becomes a constant


@rule(p.Map)
def map_(s: Selection, primitive: p.Map, each: Instruction, *inputs: View) -> View:
    shape = each.outputs[0].shape
    views = [x.broadcast(shape) for x in inputs]
    for axis, size in enumerate(shape):
        # Along an axis where no input changes, one value is enough, unless there may be none.
        is_repeated = all(x.strides[axis] == 0 for x in views) and size not in (0, 1)
        if is_repeated and (isinstance(size, int) or not each.can_fail):
            views = [x.part(axis, 0, 1) for x in views]
    result = s.empty(views[0].shape, each.outputs[0].dtype)
    s.map(primitive.formula if each.can_fail else primitive.formula.unchecked(), [result], views)
    return result.broadcast(shape)


@rule(p.Iota)
def iota(s: Selection, primitive: p.Iota, each: Instruction) -> View:
    (x,) = each.outputs
    if isinstance(x.size, int) and x.size <= _MAX_STORED:
        return s.constant(np.arange(x.size).astype(x.dtype))
    result = s.output(x)
    s.call(emit_iota, Dynamic(x.size), Out(result))
    return result


@rule(p.Reshape)
def reshape(s: Selection, primitive: p.Reshape, each: Instruction, x: View) -> View | None:
    return x.reshaped(each.outputs[0].shape) or s.dense(x).reshaped(each.outputs[0].shape)


@rule(p.Broadcast)
def broadcast(s: Selection, primitive: p.Broadcast, each: Instruction, x: View) -> View:
    return x.broadcast(each.outputs[0].shape)


@rule(p.Transpose)
def transpose(s: Selection, primitive: p.Transpose, each: Instruction, x: View) -> View:
    return x.transposed(primitive.permutation)


@rule(p.Slice)
def slice_(s: Selection, primitive: p.Slice, each: Instruction, x: View) -> View:
    return x.sliced(primitive.starts, primitive.steps, each.outputs[0].shape)


@rule(p.Concatenate)
def concatenate(s: Selection, primitive: p.Concatenate, each: Instruction, *parts: View) -> View:
    result, axis = s.empty(each.outputs[0].shape, parts[0].dtype, in_parts=True), primitive.axis
    starts = itertools.accumulate((x.shape[axis] for x in parts), initial=0)
    for start, x in zip(starts, parts):
        s.copy(result.part(axis, start, x.shape[axis]), x)
    return result


@rule(p.Pad)
def pad(s: Selection, primitive: p.Pad, each: Instruction, x: View, filler: View) -> View:
    is_solid = set(primitive.steps) <= {1}
    result = inside = s.empty(each.outputs[0].shape, x.dtype, in_parts=is_solid)
    if not is_solid:
        s.copy(result, filler)
        s.copy(result.sliced(primitive.starts, primitive.steps, x.shape), x)
        return result
    for axis, (start, size) in enumerate(zip(primitive.starts, x.shape)):
        s.copy(inside.part(axis, 0, start), filler)
        s.copy(inside.part(axis, start + size, inside.shape[axis] - start - size), filler)
        inside = inside.part(axis, start, size)
    s.copy(inside, x)
    return result

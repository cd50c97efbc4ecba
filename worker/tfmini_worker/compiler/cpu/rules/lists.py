"""Lists of tensors. Sizes are passed at run time, so that one kernel serves each rank."""

from __future__ import annotations

import numpy as np

from tfmini_worker.compiler.cpu.selection import Selection, rule
from tfmini_worker.compiler.cpu.statements import Allocator, Dynamic, Out, Reference, Retained
from tfmini_worker.compiler.cpu.views import Space, View
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import Instruction
from tfmini_worker.compiler.ir.sizes import Size, Sizes, Symbol, product
from tfmini_worker.compiler.native import lists


@rule(p.NewList)
def create(s: Selection, primitive: p.NewList, each: Instruction) -> None:
    lst = s.lists[primitive.list] = s.registers(lists.REGISTERS)
    lst.buffer.list_rank = primitive.list.rank or 0
    s.call(lists.resize, Out(lst), Dynamic(0))


@rule(p.ListLoad)
def load(s: Selection, primitive: p.ListLoad, each: Instruction, words: View) -> None:
    s.call(lists.load, *_changing(s, primitive), primitive.list.rank or 0, words)


@rule(p.ListStore)
def store(s: Selection, primitive: p.ListStore, each: Instruction) -> View:
    record = s.empty((lists.REGISTERS,), np.int64)
    s.call(lists.store, Out(s.lists[primitive.list]), Out(record))
    return record


@rule(p.ListResize)
def resize(s: Selection, primitive: p.ListResize, each: Instruction) -> None:
    s.call(lists.resize, Out(s.lists[primitive.list]), Dynamic(primitive.length))


@rule(p.ListLength)
def length(s: Selection, primitive: p.ListLength, each: Instruction) -> View:
    result = s.output(each.outputs[0])
    s.call(lists.length, s.lists[primitive.list], Out(result))
    return result


@rule(p.ListHas)
def has(s: Selection, primitive: p.ListHas, each: Instruction, index: View) -> View:
    result, lst = s.output(each.outputs[0]), s.lists[primitive.list]
    s.call(lists.has, lst, lst.buffer.list_rank, index, Out(result), can_fail=True)
    return result


@rule(p.ListSet)
def put(s: Selection, primitive: p.ListSet, each: Instruction, indices: View, x: View) -> None:
    rules = primitive.grows, primitive.replaces, primitive.list.is_uniform
    places, shape = (indices, Dynamic(indices.size)), x.shape[indices.rank :]
    sizes = map(Dynamic, (product(shape) * x.dtype.itemsize, *shape))
    s.call(lists.put, *_changing(s, primitive), rules, *places, Retained(x), *sizes, can_fail=True)


@rule(p.ListPush)
def push(s: Selection, primitive: p.ListPush, each: Instruction, x: View) -> None:
    arguments = Dynamic(primitive.list.max_length), Retained(x), *map(Dynamic, x.shape)
    s.call(lists.push, *_changing(s, primitive), *arguments, can_fail=each.can_fail)


@rule(p.ListGet, p.ListPop)
def get(s: Selection, primitive: p.ListGet | p.ListPop, each: Instruction, *index: View) -> View:
    result = s.output(each.outputs[0], Space.REFERENCE)
    emit, place = (
        (lists.get, (primitive.clears, *index))
        if isinstance(primitive, p.ListGet)
        else (lists.pop, ())
    )
    arguments = *place, Reference(result.buffer), *_expected(s, each, result.shape)
    s.call(emit, *_changing(s, primitive), *arguments, can_fail=True, is_fence=bool(each.binds))
    return result


@rule(p.ListGather)
def gather(s: Selection, primitive: p.ListGather, each: Instruction, indices: View) -> View:
    result, places = s.output(each.outputs[0]), (indices, Dynamic(indices.size))
    shape = result.shape[1:]
    if each.binds:
        arguments = s.lists[primitive.list], *places, *_expected(s, each, shape)
        s.call(lists.first_shape, *arguments, can_fail=True, is_fence=True)
    rules = primitive.clears, primitive.has_zeros
    sizes = map(Dynamic, (product(shape) * result.dtype.itemsize, *shape))
    s.call(
        lists.gather, *_changing(s, primitive), rules, *places, Out(result), *sizes, can_fail=True
    )
    return result


@rule(p.ListConcatenate)
def concatenate(s: Selection, primitive: p.ListConcatenate, each: Instruction) -> list[View]:
    joined, lengths = map(s.output, each.outputs)
    rows, rest = Out(s.symbols[each.binds[0]]), joined.shape[1:]
    if each.binds[1:]:
        first = s.constant(np.zeros(1, np.int32)), Dynamic(1), rows, *_expected(s, each, rest)
        s.call(lists.first_shape, s.lists[primitive.list], *first, can_fail=True, is_fence=True)
    arguments = s.lists[primitive.list], Out(lengths), rows, *map(Dynamic, rest)
    s.call(lists.measure, *arguments, can_fail=True, is_fence=True)
    row_bytes = Dynamic(product(rest) * joined.dtype.itemsize)
    s.call(
        lists.join, *_changing(s, primitive), joined.rank, primitive.clears, Out(joined), row_bytes
    )
    return [joined, lengths]


def _changing(s: Selection, primitive: p.ListPrimitive) -> tuple[Allocator, Out]:
    return Allocator.HEAP, Out(s.lists[primitive.list])


def _expected(s: Selection, each: Instruction, shape: Sizes) -> list[Out | Dynamic]:
    found: dict[Size, Symbol] = {symbol.size: symbol for symbol in each.binds}
    return [Out(s.symbols[found[size]]) if size in found else Dynamic(size) for size in shape]

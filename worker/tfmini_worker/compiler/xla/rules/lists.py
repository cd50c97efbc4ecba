"""Lists of tensors. Each is one array, so putting a tensor in is copying it."""

from __future__ import annotations

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import Instruction, IrList
from tfmini_worker.compiler.ir.sizes import Size
from tfmini_worker.compiler.xla.list_values import CLEARED, EMPTY, FULL, PaddedList
from tfmini_worker.compiler.xla.padded_sizes import ListAxis, bound_axes
from tfmini_worker.compiler.xla.rules.indices import true_first
from tfmini_worker.compiler.xla.translation import Translation, Value, fitted, put, rule, take


@rule(p.NewList)
def create(t: Translation, primitive: p.NewList, each: Instruction) -> None:
    places, element = t.padded.places(primitive.list), t.padded.element(primitive.list)
    t.state[primitive.list] = PaddedList(
        jnp.int64(0),
        jnp.full(places, EMPTY),
        jnp.zeros((places, len(element)), np.int64),
        jnp.zeros((places, *element), primitive.list.dtype),
    )


@rule(p.ListLoad)
def load(t: Translation, primitive: p.ListLoad, each: Instruction, given: PaddedList) -> None:
    t.state[primitive.list] = given


@rule(p.ListStore)
def store(t: Translation, primitive: p.ListStore, each: Instruction) -> Value:
    return t.state[primitive.list]


@rule(p.ListResize)
def resize(t: Translation, primitive: p.ListResize, each: Instruction) -> None:
    _set_length(t, primitive.list, t.size(primitive.length))


@rule(p.ListLength)
def length(t: Translation, primitive: p.ListLength, each: Instruction) -> Value:
    return t.state[primitive.list].length


@rule(p.ListHas)
def has(t: Translation, primitive: p.ListHas, each: Instruction, index: Value) -> Value:
    lst = t.state[primitive.list]
    t.require((index >= 0) & (index < lst.length))
    return _row(lst.states, index) != EMPTY


@rule(p.ListSet)
def set_(t: Translation, primitive: p.ListSet, each: Instruction, places: Value, x: Value) -> None:
    count, shape = each.inputs[0].shape, each.inputs[1].shape[places.ndim :]
    if primitive.grows:
        end = t.masked(places, each.inputs[0], -1).max(initial=-1).astype(np.int64) + 1
        _set_length(t, primitive.list, jnp.maximum(end, t.state[primitive.list].length))
    lst = t.state[primitive.list]
    t.require((places >= 0) & (places < lst.length), count)
    if not primitive.replaces:
        t.require(take(lst.states, places) == EMPTY, count)
        _require_distinct(t, places, count)
    if primitive.list.is_uniform and None in t.padded.common_sizes(primitive.list):
        t.require((lst.states == EMPTY)[:, None] | (lst.shapes == _vector(t, shape)))
    _fill(t, primitive.list, places, count, x, shape)


@rule(p.ListPush)
def push(t: Translation, primitive: p.ListPush, each: Instruction, x: Value) -> None:
    end = t.state[primitive.list].length
    if primitive.list.max_length >= 0:
        t.require(end < primitive.list.max_length)
    _set_length(t, primitive.list, end + 1)
    _fill(t, primitive.list, end, (), x, each.inputs[0].shape)


@rule(p.ListPop)
def pop(t: Translation, primitive: p.ListPop, each: Instruction) -> Value:
    lst = t.state[primitive.list]
    last = lst.length - 1
    t.require(last >= 0)
    t.state[primitive.list] = lst._replace(length=t.if_live(last, lst.length))
    _find_shape(t, primitive.list, each, _row(lst.shapes, last), True)
    return t.fit(_row(lst.tensors, last), each.outputs[0])


@rule(p.ListGet, p.ListGather)
def get(
    t: Translation, primitive: p.ListGet | p.ListGather, each: Instruction, places: Value
) -> Value:
    lst, count = t.state[primitive.list], each.inputs[0].shape
    pick = take if count else _row
    states = pick(lst.states, places)
    has_zeros = isinstance(primitive, p.ListGather) and primitive.has_zeros
    is_readable = states != CLEARED if has_zeros else states == FULL
    t.require((places >= 0) & (places < lst.length) & is_readable, count)
    if count and each.binds:
        t.require((t.size(count[0]) > 0) & (take(states, 0) == FULL))
    is_full = (states == FULL) & t.inside(count)
    _find_shape(t, primitive.list, each, pick(lst.shapes, places), is_full)
    if primitive.clears:
        _require_distinct(t, places, count)
        states = _written(t, lst.states, places, count, jnp.where(is_full, CLEARED, states))
        t.state[primitive.list] = lst._replace(states=states)
    return t.fit(pick(lst.tensors, places), each.outputs[0])


@rule(p.ListConcatenate)
def concatenate(t: Translation, primitive: p.ListConcatenate, each: Instruction) -> list[Value]:
    lst = t.state[primitive.list]
    is_place = jnp.arange(len(lst.states)) < lst.length
    t.require(~is_place | (lst.states == FULL))
    lengths = jnp.where(is_place, lst.shapes[:, 0], 0)
    t.bind(each.binds[0], lengths.sum())
    if each.binds[1:]:
        t.require(lst.length > 0)
    _find_shape(t, primitive.list, each, lst.shapes, is_place, first_axis=1)
    if primitive.clears:
        states = jnp.where(is_place & t.live, CLEARED, lst.states)
        t.state[primitive.list] = lst._replace(states=states)
    is_row = (jnp.arange(lst.tensors.shape[1]) < lengths[:, None]).reshape(-1)
    rows = take(lst.tensors.reshape(len(is_row), *lst.tensors.shape[2:]), true_first(is_row))
    return [t.fit(x, tensor) for x, tensor in zip((rows, lengths), each.outputs)]


def _row(x: Value, index: Value) -> Value:
    return lax.dynamic_index_in_dim(x, index, keepdims=False)


def _vector(t: Translation, sizes: Sequence[Size]) -> Value:
    return jnp.array([t.size(size) for size in sizes], np.int64)


def _set_length(t: Translation, lst: IrList, length: Value) -> None:
    t.require_capacity(ListAxis(lst, 0), length)
    old = t.state[lst]
    t.state[lst] = old._replace(length=t.if_live(jnp.int64(length), old.length))


def _require_distinct(t: Translation, places: Value, count: Sequence[Size]) -> None:
    if count:
        ordered = jnp.sort(jnp.where(t.inside(count), places, -1 - jnp.arange(len(places))))
        t.require(ordered[1:] != ordered[:-1])


def _written(t: Translation, x: Value, places: Value, count: Sequence[Size], rows: Value) -> Value:
    if count:
        return put(x, places, rows, t.inside(count) & t.live)
    return lax.dynamic_update_index_in_dim(x, t.if_live(rows, _row(x, places)), places, 0)


def _fill(
    t: Translation,
    lst: IrList,
    places: Value,
    count: Sequence[Size],
    x: Value,
    shape: Sequence[Size],
) -> None:
    length, *arrays = t.state[lst]
    rows = FULL, _vector(t, shape), fitted(x, places.shape + t.padded.element(lst))
    t.state[lst] = PaddedList(
        length, *(_written(t, a, places, count, b) for a, b in zip(arrays, rows))
    )


def _find_shape(
    t: Translation,
    lst: IrList,
    each: Instruction,
    shapes: Value,
    is_taken: Value,
    first_axis: int = 0,
) -> None:
    """Binds the result's new symbols by the first of the shapes, and checks all that are taken."""
    result, common = each.outputs[0], t.padded.common_sizes(lst)
    leading = result.rank - len(common)
    new = {axis - leading: symbol for symbol, axis in bound_axes(each.binds, result).items()}
    for axis, size in list(enumerate(common))[first_axis:]:
        found = shapes[..., axis] if size is None else jnp.int64(t.size(size))
        if axis in new:
            t.bind(new[axis], take(found.reshape(-1), 0))
        if size != result.shape[leading + axis]:
            t.require(jnp.logical_not(is_taken) | (found == t.size(result.shape[leading + axis])))

"""The primitives that take indices, or find them.

A GPU applies colliding scatters in a different order in each run. So these sort by index, and never
scatter twice to one position.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import Instruction
from tfmini_worker.compiler.xla.rules.reductions import MONOIDS, Monoid
from tfmini_worker.compiler.xla.translation import Translation, Value, along, put, rule, take


@rule(p.Gather)
def gather(
    t: Translation, primitive: p.Gather, each: Instruction, table: Value, indices: Value
) -> Value:
    indices = indices.astype(np.int64)
    if each.can_fail:
        rows = t.size(each.inputs[0].shape[2])
        t.require((indices >= 0) & (indices < rows), each.inputs[1].shape)
    if len(table) == 1:
        return take(table, indices[0], 2)
    return jax.vmap(lambda rows, picks: take(rows, picks, 1))(table, indices)


@rule(p.SegmentReduce)
def segment_reduce(
    t: Translation,
    primitive: p.SegmentReduce,
    each: Instruction,
    ids: Value,
    data: Value,
    *vectors: Value,
) -> Value:
    monoid, result = MONOIDS[primitive.combiner], each.outputs[0]
    ids, terms = t.masked(ids.astype(np.int64), each.inputs[0], -1), data.swapaxes(0, 1)
    t.require(ids < t.size(result.shape[1]))
    if primitive.has_sources:
        sources, rows = vectors[0].astype(np.int64), t.size(each.inputs[1].shape[1])
        t.require((sources >= 0) & (sources < rows), each.inputs[0].shape)
        terms = take(terms, sources)
    if primitive.has_weights:
        terms *= vectors[1][:, None, None]
    outer, length, width = t.padded.shape(result)
    rows = jnp.full((length, outer, width), monoid.start(result.dtype))
    if len(ids):
        ids, totals, is_last = combine_equal(monoid, ids, terms)
        rows = put(rows, ids, totals, is_last & (ids >= 0))
    return rows.swapaxes(0, 1)


def combine_equal(monoid: Monoid, ids: Value, terms: Value) -> tuple[Value, Value, Value]:
    """The ids in order, running totals of the terms of each, and where each has its last."""

    def join(earlier: tuple[Value, Value], later: tuple[Value, Value]) -> tuple[Value, Value]:
        is_same = along(0, terms.ndim, earlier[0] == later[0])
        return later[0], jnp.where(is_same, monoid.combine(earlier[1], later[1]), later[1])

    order = jnp.argsort(ids, stable=True)
    ids, wide = ids[order], np.float32 if terms.dtype == np.float16 else terms.dtype
    _, totals = lax.associative_scan(join, (ids, take(terms, order).astype(wide)))
    return ids, totals.astype(terms.dtype), jnp.append(ids[:-1] != ids[1:], True)


def run_starts(ordered: Value) -> Value:
    """For each element of a sorted vector, the place of the first that equals it."""
    is_first = jnp.append(True, ordered[1:] != ordered[:-1])
    return lax.cummax(jnp.where(is_first, jnp.arange(len(ordered)), 0))


def true_first(mask: Value) -> Value:
    """The places where a vector is true, and then the others."""
    return jnp.argsort(~mask, stable=True)


@rule(p.Compact)
def compact(t: Translation, primitive: p.Compact, each: Instruction, mask: Value) -> Value:
    mask = t.masked(mask, each.inputs[0], False)
    t.bind(each.binds[0], mask.sum())
    return t.fit(true_first(mask), each.outputs[0])


@rule(p.Unique)
def unique(t: Translation, primitive: p.Unique, each: Instruction, x: Value) -> list[Value]:
    if not len(x):
        t.bind(each.binds[0], 0)
        return list(map(t.zeros, each.outputs))
    x = t.masked(x, each.inputs[0], x[0])  # so the padding has nothing new
    order = jnp.argsort(x, stable=True)
    firsts = put(jnp.zeros_like(order), order, order[run_starts(x[order])], True)
    is_new = (firsts == jnp.arange(len(x))) & t.inside(each.inputs[0].shape)  # which may be empty
    t.bind(each.binds[0], is_new.sum())
    places = (jnp.cumsum(is_new) - 1)[firsts]
    return [t.fit(x[true_first(is_new)], each.outputs[0]), places.astype(each.outputs[1].dtype)]


@rule(p.SearchSorted)
def search(
    t: Translation, primitive: p.SearchSorted, each: Instruction, table: Value, x: Value
) -> Value:
    table = t.masked(table, each.inputs[0], MONOIDS["min"].start(table.dtype), [1])
    side = "right" if primitive.is_right else "left"
    found = jax.vmap(lambda row, x: jnp.searchsorted(row, x, side, method="scan_unrolled"))(
        table, x
    )
    return jnp.minimum(found.astype(np.int64), t.size(each.inputs[0].shape[1]))

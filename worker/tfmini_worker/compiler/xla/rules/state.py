"""Variables, and the counters of random ops."""

from __future__ import annotations

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.formulas import Formula
from tfmini_worker.compiler.ir.program import Instruction
from tfmini_worker.compiler.xla.formula_code import evaluate
from tfmini_worker.compiler.xla.rules.indices import combine_equal, run_starts
from tfmini_worker.compiler.xla.rules.reductions import MONOIDS, Monoid
from tfmini_worker.compiler.xla.translation import Translation, Value, put, rule, take
from tfmini_worker.numerics import philox


@rule(p.Read)
def read(t: Translation, primitive: p.Read, each: Instruction) -> Value:
    t.flush_deferred([primitive.cell])
    return t.state[primitive.cell]


@rule(p.Update)
def update(t: Translation, primitive: p.Update, each: Instruction, *inputs: Value) -> None:
    t.flush_deferred(primitive.cells)
    t.changed.update(primitive.cells)
    olds = [t.state[cell] for cell in primitive.cells]
    news, _ = evaluate(primitive.formula, [*olds, *inputs])
    for cell, new, old in zip(primitive.cells, news, olds):
        t.state[cell] = t.if_live(jnp.broadcast_to(new, cell.shape), old)


@rule(p.UpdateRows)
def update_rows(
    t: Translation, primitive: p.UpdateRows, each: Instruction, indices: Value, *inputs: Value
) -> None:
    if 0 in (len(indices), primitive.height, primitive.width):
        return
    indices = jnp.where(t.inside(each.inputs[0].shape) & t.live, indices.astype(np.int64), -1)

    def apply(is_wanted: Value) -> None:
        tables = [t.state[cell].reshape(primitive.height, -1) for cell in primitive.cells]
        tables = _updated(primitive, tables, jnp.where(is_wanted, indices, -1), inputs)
        t.state.update((cell, x.reshape(cell.shape)) for cell, x in zip(primitive.cells, tables))

    t.defer(primitive.cells, apply)


def _updated(
    primitive: p.UpdateRows, tables: list[Value], indices: Value, inputs: Sequence[Value]
) -> list[Value]:
    """A negative index changes nothing."""

    def once(
        tables: list[Value], indices: Value, inputs: Sequence[Value], at: Value
    ) -> list[Value]:
        rows, _ = evaluate(primitive.formula, [*(take(x, indices) for x in tables), *inputs])
        return [put(x, indices, new, at & (indices >= 0)) for x, new in zip(tables, rows)]

    if primitive.is_distinct:
        return once(tables, indices, inputs, True)
    if (monoid := _merger(primitive.formula)) is not None:
        terms = jnp.broadcast_to(inputs[0], (len(indices), primitive.width))
        indices, totals, is_last = combine_equal(monoid, indices, terms)
        return once(tables, indices, [totals], is_last)
    # Each row's first update is made in the first pass, its second in the next, and so on.
    order = jnp.argsort(indices, stable=True)
    indices, inputs = indices[order], [take(x, order) if x.ndim else x for x in inputs]
    turns = jnp.where(indices >= 0, jnp.arange(len(indices)) - run_starts(indices), -1)
    updated: list[Value] = lax.fori_loop(
        0, turns.max() + 1, lambda turn, x: once(x, indices, inputs, turns == turn), tables
    )
    return updated


def _merger(formula: Formula) -> Monoid | None:
    """The operation that merges a row's many updates into one, if the formula is that simple."""
    if len(formula.inputs) != 2:
        return None
    steps = [(each.name, each.operands) for each in formula.operations]
    if steps in ([("+", (0, 1))], [("-", (0, 1))]):
        return MONOIDS["sum"]
    return MONOIDS["last"] if formula.results == (1,) else None


@rule(p.RandomWords)
def random_words(t: Translation, primitive: p.RandomWords, each: Instruction) -> Value:
    (count,) = t.padded.shape(each.outputs[0])
    key, high, low = t.state[primitive.stream]
    later = low + jnp.asarray(t.size(primitive.blocks)).astype(np.uint64)
    t.state[primitive.stream] = key, high, t.if_live(later, low)
    numbers = low + lax.iota(np.uint64, -(-count // 4))
    (a, b), (c, d), (k0, k1) = map(_halves, (numbers, high + (numbers < low), key))
    for _ in range(philox.ROUNDS):
        (p0, p1), (q0, q1) = (
            _halves(x.astype(np.uint64) * np.uint64(factor))
            for x, factor in zip((a, c), philox.MULTIPLIERS)
        )
        a, b, c, d = q1 ^ b ^ k0, q0, p1 ^ d ^ k1, p0
        k0, k1 = (k + np.uint32(step) for k, step in zip((k0, k1), philox.KEY_STEPS))
    return jnp.stack([a, b, c, d], 1).reshape(-1)[:count]


def _halves(x: Value) -> tuple[Value, Value]:
    return x.astype(np.uint32), (x >> 32).astype(np.uint32)

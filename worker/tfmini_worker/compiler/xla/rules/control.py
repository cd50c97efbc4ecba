"""Loops. Each runs a chunk of iterations, and then asks the host how long the next may be."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax

from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import Instruction, IrTensor, While
from tfmini_worker.compiler.xla.padded_sizes import bound_axes
from tfmini_worker.compiler.xla.translation import STATUS, Translation, Value, rule


class _Carried(NamedTuple):
    goes_on: Value
    variables: list[Value]
    sizes: list[Value]
    state: list[Any]


@rule(While)
def loop(t: Translation, primitive: While, each: Instruction, *initial: Value) -> list[Value]:
    """Its entry in the state is the number of iterations that are left of its chunk."""
    parameters, touched = primitive.body.parameters, list(dict.fromkeys(_touched(each)))
    t.flush_deferred(touched)
    keys = [STATUS, *(key for key in touched if key in t.state)]
    carriers = {  # of each size that changes: a variable, and an axis of that
        symbol: (index, axis)
        for index, x in enumerate(parameters)
        for symbol, axis in bound_axes(primitive.symbols, x).items()
    }
    outside, is_live, chunk = dict(t.state), t.live, keys.index(each)

    def enter(carried: _Carried) -> None:
        t.values.update(zip(parameters, carried.variables))
        t.symbols.update(zip(carriers, carried.sizes))
        t.state = outside | dict(zip(keys, carried.state))

    def tested(variables: Sequence[Value], tensors: Sequence[IrTensor]) -> _Carried:
        sizes = [t.size(tensors[index].shape[axis]) for index, axis in carriers.values()]
        for symbol, size in zip(carriers, sizes):
            t.bind(symbol, size)
        variables = [t.fit(x, parameter) for x, parameter in zip(variables, parameters)]
        t.values.update(zip(parameters, variables))
        sizes = [t.symbols[symbol] for symbol in carriers]
        (holds,) = t.run(primitive.cond, t.live)
        goes_on = holds & t.live & (t.state[STATUS] == 0)
        return _Carried(goes_on, variables, sizes, [t.state[key] for key in keys])

    def run_iteration(carried: _Carried) -> _Carried:
        enter(carried)
        t.state[each] -= 1
        return tested(t.run(primitive.body), primitive.body.results)

    def run_chunk(carried: _Carried) -> _Carried:
        enter(carried)
        left = t.state[each]
        t.state[each] = lax.cond(left > 0, lambda: left, lambda: t.poll(each, left))
        t.live = True
        t.require(t.state[each] > 0)
        started = carried._replace(goes_on=t.state[STATUS] == 0, state=[t.state[k] for k in keys])
        return lax.while_loop(lambda x: x.goes_on & (x.state[chunk] > 0), run_iteration, started)

    t.depth += 1
    last = lax.while_loop(lambda x: x.goes_on, run_chunk, tested(initial, each.inputs))
    t.depth -= 1
    enter(last)
    t.live = is_live
    for (index, axis), size in zip(carriers.values(), last.sizes):
        t.symbols.update(
            (symbol, size)
            for symbol in each.binds
            if symbol.size == each.outputs[index].shape[axis]
        )
    return [jnp.asarray(t.fit(x, tensor)) for x, tensor in zip(last.variables, each.outputs)]


def _touched(each: Instruction) -> Iterator[object]:
    """The keys of all the state that an instruction uses."""
    match each.primitive:
        case While(cond, body):
            yield each
            for inner in (*cond.instructions, *body.instructions):
                yield from _touched(inner)
        case p.Read(key) | p.RandomWords(key) | p.ListPrimitive(key):
            yield key
        case p.Update(cells) | p.UpdateRows(cells):
            yield from cells

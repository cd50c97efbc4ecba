"""Evaluates a formula on whole arrays. XLA fuses the operations again."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from tfmini_worker.compiler.ir.formulas import Formula, ScalarOp
from tfmini_worker.compiler.xla.translation import Value

# `jax.numpy` has the others under their names in C.
_OPERATIONS: dict[str, Callable[..., Value]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": lambda x, y: lax.div(*jnp.broadcast_arrays(x, y)),
    "%": lambda x, y: lax.rem(*jnp.broadcast_arrays(x, y)),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "neg": operator.neg,
    "select": jnp.where,
    "erf": lax.erf,
    "erfc": lax.erfc,
    "lgamma": lax.lgamma,
}


def evaluate(formula: Formula, inputs: Sequence[Value]) -> tuple[list[Value], Value]:
    """The results, which may still have to be broadcast, and where its requirements hold."""
    values, required = list(inputs), []
    for each in formula.operations:
        operands = [values[index] for index in each.operands]
        if each.name == "require":
            required += operands
        values.append(_operate(each, operands))
    return [values[i] for i in formula.results], functools.reduce(operator.and_, required, True)


def _operate(each: ScalarOp, operands: list[Value]) -> Value:
    match each.name, operands:
        case "literal", []:
            number = each.number if each.dtype.kind == "f" else np.uint64(each.number % (1 << 64))
            with np.errstate(over="ignore"):
                return jnp.asarray(np.array(number).astype(each.dtype))
        case "cast" | "require", [x]:
            return x.astype(each.dtype)
        case "/", [x, y]:
            # XLA would multiply by the inverse of a constant or broadcast divisor, and then
            # `floor(x / y)` could be wrong. The select hides the divisor from that rewrite.
            return x / jnp.where(x == x, y, x)
    return (_OPERATIONS.get(each.name) or getattr(jnp, each.name))(*operands)

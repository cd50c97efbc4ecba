"""Primitives that work along axes. Each first fills the padding with its identity element."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.formulas import NumpyType
from tfmini_worker.compiler.ir.program import Instruction
from tfmini_worker.compiler.xla.translation import Translation, Value, fitted, rule


def _lowest(dtype: NumpyType) -> Value:
    return -np.inf if dtype.kind == "f" else False if dtype.kind == "b" else np.iinfo(dtype).min


def _highest(dtype: NumpyType) -> Value:
    return np.inf if dtype.kind == "f" else True if dtype.kind == "b" else np.iinfo(dtype).max


class Monoid(NamedTuple):
    combine: Callable[[Value, Value], Value]
    identity: Callable[[NumpyType], Value]

    def start(self, dtype: NumpyType) -> Value:
        return np.array(self.identity(dtype), dtype)


MONOIDS = {
    "sum": Monoid(lax.add, lambda dtype: 0),
    "product": Monoid(lax.mul, lambda dtype: 1),
    "max": Monoid(lax.max, _lowest),
    "min": Monoid(lax.min, _highest),
    "all": Monoid(lax.bitwise_and, _highest),
    "any": Monoid(lax.bitwise_or, _lowest),
    "last": Monoid(lambda earlier, later: later, lambda dtype: 0),
}


@rule(p.Reduce)
def reduce(t: Translation, primitive: p.Reduce, each: Instruction, x: Value) -> Value:
    monoid, axes = MONOIDS[primitive.combiner], primitive.axes
    start = monoid.start(x.dtype)
    result = lax.reduce(t.masked(x, each.inputs[0], start, axes), start, monoid.combine, axes)
    if primitive.combiner not in ("max", "min") or x.dtype.kind != "f":
        return result
    has_nan = t.masked(jnp.isnan(x), each.inputs[0], False, axes).any(axes)
    return jnp.where(has_nan, np.nan, result)  # which XLA's own maximum may drop


@rule(p.ArgReduce)
def arg_reduce(t: Translation, primitive: p.ArgReduce, each: Instruction, x: Value) -> Value:
    worst = MONOIDS[primitive.combiner].start(x.dtype)
    x = t.masked(jnp.where(x == x, x, worst), each.inputs[0], worst, [primitive.axis])
    find = lax.argmax if primitive.combiner == "max" else lax.argmin
    return find(x, primitive.axis, each.outputs[0].dtype)


@rule(p.Scan)
def scan(t: Translation, primitive: p.Scan, each: Instruction, x: Value) -> Value:
    axis, start = primitive.axis, MONOIDS[primitive.combiner].start(x.dtype)
    x = t.masked(x, each.inputs[0], start, [axis])
    if primitive.exclusive:
        shift = (-1, 1, 0) if primitive.reverse else (1, -1, 0)
        x = lax.pad(x, start, [shift if index == axis else (0, 0, 0) for index in range(x.ndim)])
    return (lax.cumsum if primitive.combiner == "sum" else lax.cumprod)(x, axis, primitive.reverse)


@rule(p.Softmax)
def softmax(t: Translation, primitive: p.Softmax, each: Instruction, logits: Value) -> Value:
    probabilities, logarithms = _softmaxes(t, each, logits)
    return logarithms if primitive.is_log else probabilities


@rule(p.CrossEntropy)
def cross_entropy(
    t: Translation, primitive: p.CrossEntropy, each: Instruction, logits: Value, labels: Value
) -> list[Value]:
    probabilities, logarithms = _softmaxes(t, each, logits)
    if labels.ndim == 2:
        terms = t.masked(labels * logarithms, each.inputs[0], axes=[1])
        return [-terms.sum(1), probabilities - labels]
    rows, classes = each.inputs[0].shape
    labels = labels.astype(np.int64)
    t.require((labels >= 0) & (labels < t.size(classes)), [rows])
    is_label = labels[:, None] == jnp.arange(logits.shape[1])
    return [-jnp.where(is_label, logarithms, 0).sum(1), probabilities - is_label]


def _softmaxes(t: Translation, each: Instruction, logits: Value) -> tuple[Value, Value]:
    logits = t.masked(logits, each.inputs[0], -np.inf, [-1])
    shifted = logits - logits.max(-1, keepdims=True)
    exponentials = jnp.exp(shifted)
    sums = exponentials.sum(-1, keepdims=True)
    return exponentials / sums, shifted - jnp.log(sums)


@rule(p.TopK)
def top_k(t: Translation, primitive: p.TopK, each: Instruction, x: Value) -> list[Value]:
    """XLA would order the two zeros, and NaNs by their signs. Of equals it takes the first."""
    keys = jnp.where(x == 0, 0, jnp.where(x == x, x, np.nan)) if x.dtype.kind == "f" else x
    keys = t.masked(keys, each.inputs[0], MONOIDS["max"].start(x.dtype), [1])
    shape = t.padded.shape(each.outputs[0])
    _, places = lax.top_k(keys, min(shape[1], x.shape[1]))
    results = jnp.take_along_axis(x, places, 1, mode="clip"), places.astype(each.outputs[1].dtype)
    return [fitted(result, shape) for result in results]

"""How Philox's words become samples. Each sampler reads the words in TensorFlow's order."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_worker.numerics.elementwise_numpy import from_math, log_gamma
from tfmini_worker.numerics.philox import BLOCKS_PER_OUTPUT, Stream

SMALLEST_UNIFORM = 1e-7  # keeps the logarithm of Box-Muller finite
_TRUNCATE_AT = 2


def _words_per_value(dtype: np.dtype[Any]) -> int:
    return 2 if dtype.itemsize == 8 else 1


def _unit_floats(words: Array, dtype: np.dtype[Any]) -> Array:
    """Values in [0, 1), whose fraction bits are the low bits of the words."""
    if dtype == np.float64:
        words = words[..., 0::2].astype(np.uint64) << 32 | words[..., 1::2]
    bits = np.finfo(dtype).nmant
    units: Array = (words & (2**bits - 1)).astype(dtype) * dtype.type(2.0**-bits)
    return units


def _normals(words: Array, dtype: np.dtype[Any]) -> Array:
    """Box-Muller on pairs. The functions run in float64, which comes nearest to C's float ones."""
    working = np.promote_types(dtype, np.float32)
    units = _unit_floats(words, working)
    logarithm = np.log(np.maximum(units[..., 0::2], SMALLEST_UNIFORM), dtype=np.float64)
    radius = np.sqrt(-2 * logarithm.astype(working))
    angle = (2 * math.pi * units[..., 1::2].astype(np.float64)).astype(working)
    units[..., 0::2] = radius * np.sin(angle, dtype=np.float64).astype(working)
    units[..., 1::2] = radius * np.cos(angle, dtype=np.float64).astype(working)
    return units


def uniform(stream: Stream, count: int, dtype: np.dtype[Any]) -> Array:
    return _unit_floats(stream.words(count * _words_per_value(dtype)), dtype)


def uniform_integers(
    stream: Stream, count: int, low: int, high: int, dtype: np.dtype[Any]
) -> Array:
    words = stream.words(count * _words_per_value(dtype)).view(f"<u{dtype.itemsize}")
    result: Array = (words % (high - low)).astype(dtype) + dtype.type(low)
    return result


def normal(stream: Stream, count: int, dtype: np.dtype[Any]) -> Array:
    words = stream.words((count + count % 2) * _words_per_value(dtype))
    return _normals(words, dtype)[:count].astype(dtype, copy=False)


def truncated_normal(stream: Stream, count: int, dtype: np.dtype[Any]) -> Array:
    """Each block's worth of outputs reads its own stretch of the stream until it has enough."""
    group = 4 // _words_per_value(dtype)
    result = np.empty((-(-count // group), group), dtype)
    rows = np.arange(len(result))
    filled = np.zeros(len(result), np.intp)
    for attempt in range(2**31):
        if not rows.size:
            break
        values = _normals(stream.blocks(rows * (group * BLOCKS_PER_OUTPUT // 4) + attempt), dtype)
        inside = np.abs(values) < _TRUNCATE_AT
        places = filled[:, None] + inside.cumsum(1)
        row, column = np.nonzero(inside & (places <= group))
        result[rows[row], places[row, column] - 1] = values[row, column]
        short = places[:, -1] < group
        rows, filled = rows[short], places[short, -1]
    return result.reshape(-1)[:count]


def permutation(stream: Stream, size: int) -> Array:
    """Fisher-Yates, in which each swap depends on those before it."""
    jumps = stream.words(size - 1) % np.arange(size, 1, -1)
    order = list(range(size))
    for i, jump in enumerate(jumps.tolist()):
        order[i], order[i + jump] = order[i + jump], order[i]
    return np.array(order)


def categories(stream: Stream, logits: Array, count: int) -> Array:
    """`count` classes for each row, by bisecting its cumulative weights."""
    rows, classes = logits.shape
    finite = np.where(np.isfinite(logits), logits, -np.inf).astype(np.float64)
    peak = finite.max(1, keepdims=True, initial=np.finfo(np.float64).min)
    totals = np.exp(finite - peak).cumsum(1)
    targets = uniform(stream, rows * count, totals.dtype).reshape(rows, count) * totals[:, -1:]
    found = np.zeros(targets.shape, np.intp)
    for bit in reversed(range(classes.bit_length())):
        trial = np.minimum(found + (1 << bit), classes)
        found = np.where(np.take_along_axis(totals, trial - 1, 1) <= targets, trial, found)
    return found


class _Draws:
    """Float64 draws for many outputs at once, each from its own stretch of the stream.

    A block gives two values of one kind, and the second is handed out first.
    """

    def __init__(self, stream: Stream, count: int) -> None:
        self._stream = stream
        self._next_block = np.arange(count) * BLOCKS_PER_OUTPUT
        self._spare_uniforms, self._spare_normals = np.full((2, count), np.nan)

    def uniform(self, outputs: Array) -> Array:
        return self._draw(_unit_floats, self._spare_uniforms, outputs)

    def normal(self, outputs: Array) -> Array:
        return self._draw(_normals, self._spare_normals, outputs)

    def _draw(
        self, kind: Callable[[Array, np.dtype[Any]], Array], spares: Array, outputs: Array
    ) -> Array:
        values: Array = spares[outputs]
        empty = np.isnan(values)
        refilled = outputs[empty]
        pairs = kind(self._stream.blocks(self._next_block[refilled]), values.dtype)
        self._next_block[refilled] += 1
        spares[outputs] = np.nan
        spares[refilled], values[empty] = pairs.T
        return values


def gamma(stream: Stream, alpha: Array) -> Array:
    """One draw for each of a vector of shapes, by Marsaglia and Tsang's rejection method."""
    draws, result = _Draws(stream, len(alpha)), np.full(len(alpha), np.nan)
    exponential = np.abs(alpha - 1) < np.finfo(np.float64).eps
    result[exponential] = -np.log(1 - draws.uniform(np.flatnonzero(exponential)))
    result[alpha == np.inf] = np.inf
    d = np.where(alpha < 1, alpha + 2 / 3, alpha - 1 / 3)
    waiting = np.isnan(result) & (alpha >= 0)
    while waiting.any():
        outputs = np.flatnonzero(waiting)
        x = draws.normal(outputs)
        v = (1 + x / 3 / np.sqrt(d[outputs])) ** 3
        outputs, x, v = outputs[v > 0], x[v > 0], v[v > 0]
        accepted = np.log(draws.uniform(outputs)) < x * x / 2 + d[outputs] * (1 - v + np.log(v))
        result[outputs] = d[outputs] * v
        waiting[outputs[accepted]] = False
    small = np.flatnonzero((alpha < 1) & ~exponential)
    result[small] *= draws.uniform(small) ** (1 / alpha[small])
    return result


def poisson(stream: Stream, rate: Array) -> Array:
    """One draw for each of a vector of rates: Knuth's product for small ones, Hörmann's beyond."""
    draws = _Draws(stream, len(rate))
    result, product = np.where(np.isfinite(rate), 0.0, rate), np.ones(len(rate))
    outputs = np.flatnonzero(rate < 10)
    while outputs.size:
        product[outputs] *= draws.uniform(outputs)
        outputs = outputs[product[outputs] > np.exp(-rate[outputs])]
        result[outputs] += 1
    outputs = np.flatnonzero((rate >= 10) & np.isfinite(rate))
    while outputs.size:
        u, v = draws.uniform(outputs) - 0.5, draws.uniform(outputs)
        result[outputs], accepted = _transformed_rejection(rate[outputs], u, v)
        outputs = outputs[~accepted]
    return result


def _transformed_rejection(rate: Array, u: Array, v: Array) -> tuple[Array, Array]:
    """A Poisson candidate for each rate, and whether to accept it (Hörmann, 1993)."""
    b = 0.931 + 2.53 * np.sqrt(rate)
    a = -0.059 + 0.02483 * b
    margin = 0.5 - np.abs(u)
    k = np.floor((2 * a / margin + b) * u + rate + 0.43)
    surely = (margin >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
    possibly = (k >= 0) & ((margin >= 0.013) | (v <= margin))
    hat = np.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / margin**2 + b))
    mass = k * np.log(rate) - rate - from_math(log_gamma)(np.abs(k) + 1)
    return k, surely | (possibly & (hat <= mass))

"""Uniform and normal samples, from the same Philox words as the NumPy kernels use."""

from __future__ import annotations

import math

import numpy as np

from tfmini_core import dtypes
from tfmini_core.dtypes import Array, DType
from tfmini_core.ir import Node
from tfmini_worker import philox
from tfmini_worker.compiler.lowering import lowering
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.epilogue import Epilogue, Output
from tfmini_worker.compiler.native.splitting import tasks_for
from tfmini_worker.compiler.native.types import U32, U64
from tfmini_worker.compiler.native.values import Value, ceil_div
from tfmini_worker.compiler.steps import Out
from tfmini_worker.compiler.tensors import Sizes, Tensor
from tfmini_worker.compiler.trace import Refusal, Trace
from tfmini_worker.lanes import Emitter, Lanes
from tfmini_worker.sampling import SMALLEST_UNIFORM

_LOW_32 = 0xFFFFFFFF
_BLOCKS_AT_ONCE = 64  # of four words each


@lowering("RandomUniform", static=[0])
def uniform(t: Trace, _shape: Array, *, dtype: DType, node: Node, out: Sizes) -> Tensor:
    count = math.prod(out)
    return t.reshape(_unit_floats(t, _reserve(t, node, count), count, dtype), out)


@lowering("RandomUniformInt", static=[0])
def integers(
    t: Trace, _shape: Array, low: Tensor, high: Tensor, *, node: Node, out: Sizes
) -> Tensor:
    count = math.prod(out)
    words = _words(t, _reserve(t, node, count), count, low.dtype.itemsize)
    if low.dtype.itemsize == 8:
        words = t.map(_joined, *_pairs(words), dtype=np.uint64)
    t.require(lambda e, low, high: low < high, low, high)
    return t.reshape(t.map(_between, words, low, high, dtype=low.dtype), out)


def _joined(e: Emitter, low: Lanes, high: Lanes) -> Lanes:
    return e.cast(low, dtypes.uint64) | e.cast(high, dtypes.uint64) << 32


def _between(e: Emitter, word: Lanes, low: Lanes, high: Lanes) -> Lanes:
    span = e.select(low < high, e.cast(high - low, e.dtype(word)), 1)  # its check may come later
    return e.cast(word % span, e.dtype(low)) + low


@lowering("RandomStandardNormal", static=[0])
def normal(t: Trace, _shape: Array, *, dtype: DType, node: Node, out: Sizes) -> Tensor:
    count = math.prod(out)
    units = _unit_floats(t, _reserve(t, node, count), count + count % 2, dtype)
    result = t.empty(units.shape, units.dtype, in_parts=True)
    t.map_into(_pairs(result), _box_muller, *_pairs(units))
    return t.reshape(result.sliced(slice(count)), out)


def _reserve(t: Trace, node: Node, count: int) -> Tensor:
    """The key and the two halves of the first block's number, drawn anew for each run."""
    if not count:
        raise Refusal("there is nothing to draw")
    env = t.env

    def supply() -> Array:
        stream = philox.counter_of(node, env).reserve(count * philox.BLOCKS_PER_OUTPUT)
        return np.array([stream.key, stream.high, stream.low], np.uint64).view(np.int64)

    return t.supplied(3, supply)


def _pairs(x: Tensor) -> list[Tensor]:
    return [x.sliced(slice(first, None, 2)) for first in (0, 1)]


def _words(t: Trace, stream: Tensor, count: int, bytes_each: int) -> Tensor:
    words = t.empty((count * bytes_each // U32.size,), np.uint32)
    t.call(_emit_words, words.size, stream, Out(words, words.size))
    return words


def _unit_floats(t: Trace, stream: Tensor, count: int, dtype: DType) -> Tensor:
    words = _words(t, stream, count, dtype.numpy.itemsize)
    if dtype == dtypes.float32:
        return t.map(_unit_float32, words, dtype=np.float32)
    return t.map(_unit_float64, *_pairs(words), dtype=np.float64)


def _unit_float32(e: Emitter, word: Lanes) -> Lanes:
    return e.cast(e.cast(word & 2**23 - 1, dtypes.int32), dtypes.float32) * 2.0**-23


def _unit_float64(e: Emitter, high: Lanes, low: Lanes) -> Lanes:
    return (
        e.cast(high & 2**20 - 1, dtypes.float64) * 2.0**-20 + e.cast(low, dtypes.float64) * 2.0**-52
    )


def _box_muller(e: Emitter, first: Lanes, second: Lanes) -> tuple[Lanes, Lanes]:
    logarithm = e.call("log", e.select(first > SMALLEST_UNIFORM, first, SMALLEST_UNIFORM))
    radius = e.call("sqrt", -2 * logarithm)
    angle = e.cast(2 * math.pi * e.cast(second, dtypes.float64), e.dtype(second))
    return radius * e.call("sin", angle), radius * e.call("cos", angle)


def _emit_words(
    f: Builder, count: int, stream: Value, result: Value, epilogue: Epilogue | None
) -> None:
    output, lanes = Output(result, count, epilogue), 2 * f.target.lanes(U64)
    key, high, low = (f.cast(f.load(stream + index), U64) for index in range(3))
    piece = 4 * _BLOCKS_AT_ONCE
    with f.parallel(ceil_div(count, piece), tasks_for(3 * count) > 1) as task:
        words, stop = f.scratch(U32, piece), f.min((task + 1) * piece, count)
        with f.loop(0, stop - task * piece, 4 * lanes) as word:
            number = f.const_vector(U64, range(lanes)) + (task * piece + word) // 4 + low
            a, b, c, d = _philox(f, key, f.cast(number < low, U64) + high, number)
            in_order = [lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)]
            blocks = f.shuffle(a & _LOW_32 | b << 32, in_order, c & _LOW_32 | d << 32)
            f.store(f.bitcast(blocks, U32), words + word)
        output.write_row(f, words, 0, task * piece, stop)


def _philox(f: Builder, key: Value, high: Value, low: Value) -> tuple[Value, Value, Value, Value]:
    """Each word is the low half of a lane. What the high half holds does not matter."""
    a, b, c, d = low, low >> 32, high, high >> 32
    k0, k1 = key, key >> 32
    for _ in range(philox.ROUNDS):
        p, q = (a & _LOW_32) * philox.MULTIPLIERS[0], (c & _LOW_32) * philox.MULTIPLIERS[1]
        a, b, c, d = (q >> 32) ^ b ^ k0, q, (p >> 32) ^ d ^ k1, p
        k0, k1 = k0 + philox.KEY_STEPS[0], k1 + philox.KEY_STEPS[1]
    return a, b, c, d

"""Random samples, from the same Philox words as the NumPy kernels use."""

from __future__ import annotations

import math

import numpy as np

from tfmini_core import dtypes
from tfmini_core.dtypes import DType
from tfmini_core.graph.ir import Node
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import IrTensor, RandomStream
from tfmini_worker.compiler.ir.sizes import Size, product
from tfmini_worker.compiler.tracing.lowering import lowering, on_floats
from tfmini_worker.compiler.tracing.lowerings.reductions import reduce
from tfmini_worker.compiler.tracing.trace import Tracer
from tfmini_worker.numerics import philox
from tfmini_worker.numerics.lanes import Emitter, Lanes
from tfmini_worker.numerics.sampling import SMALLEST_UNIFORM


@lowering("RandomUniform")
def uniform(t: Tracer, shape: IrTensor, *, dtype: DType, node: Node) -> IrTensor:
    sizes = t.dimensions(shape)
    return t.reshape(_unit_floats(t, node, product(sizes), product(sizes), dtype), sizes)


@lowering("RandomUniformInt")
def integers(t: Tracer, shape: IrTensor, low: IrTensor, high: IrTensor, *, node: Node) -> IrTensor:
    sizes = t.dimensions(shape)
    words = _words(t, node, product(sizes), product(sizes), low.dtype.itemsize)
    draws = t.map(_joined, *words) if len(words) == 2 else words[0]
    t.require(lambda e, low, high: low < high, low, high)
    return t.reshape(t.map(_between, draws, low, high), sizes)


def _joined(e: Emitter, low: Lanes, high: Lanes) -> Lanes:
    return e.cast(low, dtypes.uint64) | e.cast(high, dtypes.uint64) << 32


def _between(e: Emitter, word: Lanes, low: Lanes, high: Lanes) -> Lanes:
    # The range check may be scheduled after this, so avoid a division by 0.
    span = e.select(low < high, e.cast(high - low, e.dtype(word)), 1)
    return e.cast(word % span, e.dtype(low)) + low


@lowering("RandomStandardNormal")
def normal(t: Tracer, shape: IrTensor, *, dtype: DType, node: Node) -> IrTensor:
    """By Box and Muller's method, which makes two of each pair of uniform draws."""
    sizes = t.dimensions(shape)
    count = product(sizes)
    pairs = (count + 1) // 2
    working = dtypes.float32 if dtype is dtypes.float16 else dtype
    units = t.reshape(_unit_floats(t, node, count, 2 * pairs, working), (pairs, 2))
    radius, angle = t.map(_radius, t.along(units, 1, 0)), t.map(_angle, t.along(units, 1, 1))
    both = [t.map(_projected, radius, angle, name=name) for name in ("sin", "cos")]
    draws = t.part(t.reshape(t.stack(both, 1), (2 * pairs,)), 0, 0, count)
    return t.cast(t.reshape(draws, sizes), dtype.numpy)


def _radius(e: Emitter, unit: Lanes) -> Lanes:
    logarithm = e.call("log", e.select(unit > SMALLEST_UNIFORM, unit, SMALLEST_UNIFORM))
    return e.call("sqrt", -2 * logarithm)


def _angle(e: Emitter, unit: Lanes) -> Lanes:
    return e.cast(2 * math.pi * e.cast(unit, dtypes.float64), e.dtype(unit))


def _projected(e: Emitter, radius: Lanes, angle: Lanes, *, name: str) -> Lanes:
    return radius * e.call(name, angle)


@lowering("Multinomial", accepts=on_floats)
def multinomial(
    t: Tracer, logits: IrTensor, samples: IrTensor, *, output_dtype: DType, node: Node
) -> IrTensor:
    (rows, classes), (count,) = logits.shape, t.dimensions(samples)
    t.assume_at_least(classes, 1)
    finite = t.map(_finite_or_lowest, t.cast(logits, np.float64))
    peaks = reduce(t, finite, [1], "max", keep_dims=True)
    weights = t.map(_weight, finite, peaks)
    totals = t.apply(p.Scan("sum", 1, False, False), [weights], np.float64, weights.shape)
    units = _unit_floats(t, node, rows * ((count + 3) // 4 * 8), rows * count, dtypes.float64)
    last = t.part(totals, 1, classes - 1, 1)
    targets = t.map(lambda e, unit, total: unit * total, t.reshape(units, (rows, count)), last)
    found = t.apply(p.SearchSorted(is_right=True), [totals, targets], np.int64, (rows, count))
    return t.cast(found, output_dtype.numpy)


def _finite_or_lowest(e: Emitter, logit: Lanes) -> Lanes:
    return e.select(e.call("fabs", logit) < math.inf, logit, -math.inf)


def _weight(e: Emitter, logit: Lanes, peak: Lanes) -> Lanes:
    return e.select(logit > -math.inf, e.call("exp", logit - peak), 0)


def _words(t: Tracer, node: Node, reserved: Size, count: Size, bytes_each: int) -> list[IrTensor]:
    """A vector for each word of `count` draws. The stream advances as for `reserved` outputs."""
    counter, width = philox.counter_of(node, t.env), bytes_each // 4
    stream = t.streams.setdefault(counter, RandomStream(counter))
    primitive = p.RandomWords(stream, reserved * philox.BLOCKS_PER_OUTPUT)
    words = t.reshape(t.apply(primitive, [], np.uint32, (count * width,)), (count, width))
    return [t.along(words, 1, index) for index in range(width)]


def _unit_floats(t: Tracer, node: Node, reserved: Size, count: Size, dtype: DType) -> IrTensor:
    words = _words(t, node, reserved, count, max(dtype.size, 4))
    return t.map(_unit_float64, *words) if words[1:] else t.map(_unit_float, *words, dtype=dtype)


def _unit_float(e: Emitter, word: Lanes, *, dtype: DType) -> Lanes:
    bits = np.finfo(dtype.numpy).nmant
    return e.cast(e.cast(word & 2**bits - 1, dtypes.int32), dtype) * 2.0**-bits


def _unit_float64(e: Emitter, high: Lanes, low: Lanes) -> Lanes:
    return (
        e.cast(high & 2**20 - 1, dtypes.float64) * 2.0**-20 + e.cast(low, dtypes.float64) * 2.0**-52
    )

"""Finds the distinct ids among many, and reduces the rows that share one."""

from __future__ import annotations

from typing import Literal, TypeGuard

import numpy as np

from tfmini_core.dtypes import DType
from tfmini_core.graph.ir import Node
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.formulas import ScalarFunction
from tfmini_worker.compiler.ir.program import Instruction, IrTensor
from tfmini_worker.compiler.ir.sizes import Size, is_nonnegative, product
from tfmini_worker.compiler.tracing.lowering import lowering
from tfmini_worker.compiler.tracing.lowerings.indexing import flatten
from tfmini_worker.compiler.tracing.scopes import Unsupported
from tfmini_worker.compiler.tracing.trace import Tracer, unreshaped
from tfmini_worker.numerics.summation import BLOCK_TERMS

COMBINERS: dict[str, p.Combiner] = {"Sum": "sum", "Prod": "product", "Min": "min", "Max": "max"}
EXTREMES: dict[str, ScalarFunction] = {
    "min": lambda e, old, x: e.select((x < old) | x.ne(x), x, old),
    "max": lambda e, old, x: e.select((x > old) | x.ne(x), x, old),
}


def are_distinct(indices: IrTensor) -> bool:
    """Whether `indices` are known to hold no number twice."""
    source = unreshaped(indices)
    made = source.producer
    is_first = made is not None and source is made.outputs[0]
    return made is not None and is_first and isinstance(made.primitive, p.Unique | p.Iota)


@lowering("Unique", accepts=lambda node: bool(node.attrs["T"].is_integer))
def unique(t: Tracer, x: IrTensor, *, out_idx: DType) -> list[IrTensor]:
    if isinstance(x.size, int) and x.size >= 1 << 29:
        raise Unsupported("there are too many ids")
    t.assume_at_least((1 << 29) - 1, x.size)
    count = t.symbol()
    outputs = [IrTensor(x.dtype, (count.size,)), IrTensor(out_idx.numpy, x.shape)]
    t.add(p.Unique(), [x], outputs, [count])
    return outputs


@lowering("UniqueWithCounts", accepts=lambda node: bool(node.attrs["T"].is_integer))
def unique_with_counts(t: Tracer, x: IrTensor, *, out_idx: DType) -> list[IrTensor]:
    values, places = unique(t, x, out_idx=out_idx)
    ones = t.full(x.shape, 1, places.dtype)
    return [values, places, reduce_segments(t, "sum", ones, places, values.size)]


@lowering(*(f"UnsortedSegment{name}" for name in COMBINERS), keeps_halves=True)
def unsorted_segment(
    t: Tracer, data: IrTensor, ids: IrTensor, count: IrTensor, *, node: Node
) -> IrTensor:
    combiner = COMBINERS[node.schema.method]
    result = reduce_segments(t, combiner, data, ids, *t.dimensions(count))
    if combiner not in ("min", "max") or data.dtype.kind != "f":
        return result
    # TensorFlow starts from the greatest or the least finite number, and not from an infinity.
    start = np.finfo(data.dtype).max * (1 if combiner == "min" else -1)
    return t.map(EXTREMES[combiner], result, t.constant(start, data.dtype))


@lowering("Bincount")
def bincount(t: Tracer, values: IrTensor, size: IrTensor, weights: IrTensor) -> IrTensor:
    (length,) = t.dimensions(size)
    t.require(lambda e, value: value >= 0, values)
    ids = t.map(lambda e, value, size: e.select(value < size, value, -1), values, size)
    if weights.size == 0:
        counts = reduce_segments(t, "sum", t.full(ids.shape, 1, np.int64), ids, length)
        return t.cast(counts, weights.dtype)
    return reduce_segments(t, "sum", t.conform(weights, ids.shape), ids, length)


def as_rows(t: Tracer, data: IrTensor, ids: IrTensor) -> IrTensor:
    """`data`, whose shape must start with that of `ids`, with a row for each id."""
    t.assume_same(data.shape[: ids.rank], ids.shape)
    return t.reshape(data, (ids.size, *data.shape[ids.rank :]))


def reduce_segments(
    t: Tracer, combiner: p.Combiner | Literal["last"], data: IrTensor, ids: IrTensor, length: Size
) -> IrTensor:
    """`length` rows, each the reduction of those with its id. Negative ids drop out."""
    is_float32_product = combiner == "product" and data.dtype == np.float32
    if is_float32_product and not is_nonnegative(BLOCK_TERMS - ids.size):
        wide = reduce_segments(t, combiner, t.cast(data, np.float64), ids, length)
        return t.cast(wide, data.dtype)
    row = as_rows(t, data, ids).shape[1:]
    width = product(row)
    rows, weights = _unscaled(t, data, width) if combiner == "sum" else (data, [])
    if looked_up := _looked_up(t, rows, width):
        table, sources = looked_up
        targets, *vectors = t.alike(*(flatten(t, x) for x in (ids, sources, *weights)))
        inputs = [targets, table, *vectors]
    else:
        inputs = [flatten(t, ids), t.reshape(data, (1, ids.size, width))]
    primitive = p.SegmentReduce(combiner, has_sources=len(inputs) > 2, has_weights=len(inputs) > 3)
    return t.reshape(t.apply(primitive, inputs, data.dtype, (1, length, width)), (length, *row))


def _maker(t: Tracer, x: IrTensor) -> Instruction | None:
    """The instruction that gave `x` its elements, if it runs exactly when the next one does."""
    source = unreshaped(x)
    return source.producer if t.scope_of(source) == t.here else None


def _unscaled(t: Tracer, data: IrTensor, width: Size) -> tuple[IrTensor, list[IrTensor]]:
    """Splits gathered `rows * weights[:, None]` into its factors. Other data has no weights."""
    made = _maker(t, data)
    if made and isinstance(made.primitive, p.Map) and made.primitive.op == "Mul":
        shape = made.outputs[0].shape
        columns = [
            (*shape[:axis], *[1] * (len(shape) - axis))
            for axis in range(len(shape) + 1)
            if product(shape[axis:]) == width
        ]
        for rows, weights in made.inputs, made.inputs[::-1]:
            is_scaling = rows.shape == shape and weights.shape in columns
            if is_scaling and data.dtype.kind == "f" and _is_gather(_maker(t, rows), width):
                return rows, [weights]
    return data, []


def _is_gather(made: Instruction | None, width: Size) -> TypeGuard[Instruction]:
    """Of whole rows of that width, from one table."""
    if not (made and isinstance(made.primitive, p.Gather)):
        return False
    batch, outer, _, own_width = made.outputs[0].shape
    return batch == outer == 1 and own_width == width != 0


def _looked_up(t: Tracer, rows: IrTensor, width: Size) -> list[IrTensor]:
    """The table and the indices that `rows` were gathered with, so that they need not be stored."""
    if not _is_gather(made := _maker(t, rows), width):
        return []
    table, indices = made.inputs
    made.can_fail = False  # its indices are checked where they are now used
    return [t.reshape(table, table.shape[1:]), indices]


def weighted_sums(
    t: Tracer, data: IrTensor, sources: IrTensor, weights: IrTensor, targets: IrTensor, length: Size
) -> IrTensor:
    """In `[outer, rows, width]`, each weight carries its source row to its target row."""
    targets, sources, weights = t.alike(targets, sources, weights)
    shape = (data.shape[0], length, data.shape[2])
    primitive = p.SegmentReduce("sum", has_sources=True, has_weights=True)
    return t.apply(primitive, [targets, data, sources, weights], data.dtype, shape)

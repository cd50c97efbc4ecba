"""The greatest few of each row, and whether a given class is among them."""

from __future__ import annotations

import math

import numpy as np

from tfmini_core import dtypes
from tfmini_core.dtypes import DType
from tfmini_core.graph.ir import Node
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.formulas import NumpyType
from tfmini_worker.compiler.ir.program import IrTensor
from tfmini_worker.compiler.ir.sizes import Size, product
from tfmini_worker.compiler.tracing.lowering import lowering
from tfmini_worker.compiler.tracing.lowerings.gathering import gather
from tfmini_worker.compiler.tracing.lowerings.reductions import reduce
from tfmini_worker.compiler.tracing.scopes import Unsupported
from tfmini_worker.compiler.tracing.trace import Tracer
from tfmini_worker.numerics.lanes import Emitter, Lanes


@lowering("TopKV2")
def top_k(t: Tracer, x: IrTensor, k: IrTensor, *, index_type: DType) -> list[IrTensor]:
    return _greatest(t, x, t.dimensions(k)[0], index_type.numpy)


def ascending(t: Tracer, ids: IrTensor) -> tuple[IrTensor, IrTensor]:
    """A stable sort of a vector of integers, and where each came from."""
    flipped, order = _greatest(t, t.map(lambda e, x: ~x, ids), ids.size, np.dtype(np.int64))
    return t.map(lambda e, x: ~x, flipped), order


def _greatest(t: Tracer, x: IrTensor, count: Size, index_type: NumpyType) -> list[IrTensor]:
    *batch, size = x.shape
    t.assume_at_least(size, count)
    t.assume_at_least((1 << 31) - 1, size)
    outputs = [IrTensor(dtype, (product(batch), count)) for dtype in (x.dtype, index_type)]
    t.add(p.TopK(), [t.reshape(x, (product(batch), size))], outputs)
    return [t.reshape(each, (*batch, count)) for each in outputs]


@lowering("LowerBound", "UpperBound", accepts=lambda node: node.attrs["T"].is_integer)
def search_sorted(
    t: Tracer, table: IrTensor, x: IrTensor, *, out_type: DType, node: Node
) -> IrTensor:
    x = t.conform(x, (table.shape[0], x.shape[1]))
    found = t.apply(p.SearchSorted(is_right=node.op == "UpperBound"), [table, x], np.int64, x.shape)
    return t.cast(found, out_type.numpy)


@lowering("InTopKV2")
def in_top_k(t: Tracer, predictions: IrTensor, targets: IrTensor, k: IrTensor) -> IrTensor:
    rows, classes = predictions.shape
    if classes == 0:
        raise Unsupported("there are no classes")
    targets = t.conform(targets, (rows,))
    clamped = t.map(_class_or_zero, targets, t.from_size(classes, targets.dtype))
    chosen = gather(t, predictions, t.reshape(clamped, (rows, 1)), axis=1, batch_dims=1)
    better = t.map(lambda e, x, own: e.cast(x > own, dtypes.int32), predictions, chosen)
    is_finite = t.map(lambda e, x: e.call("fabs", x) < math.inf, predictions)
    ranks, is_valid = reduce(t, better, [1]), reduce(t, is_finite, [1], "all")
    return t.map(_is_in_top, is_valid, ranks, k, targets, clamped)


def _class_or_zero(e: Emitter, target: Lanes, classes: Lanes) -> Lanes:
    return e.select((target >= 0) & (target < classes), target, 0)


def _is_in_top(
    e: Emitter, is_valid: Lanes, rank: Lanes, k: Lanes, target: Lanes, clamped: Lanes
) -> Lanes:
    return is_valid & target.eq(clamped) & (e.cast(rank, e.dtype(k)) < k)

"""The greatest few of each row, and whether a given class is among them."""

from __future__ import annotations

import math

import numpy as np

from tfmini_core import dtypes
from tfmini_core.dtypes import Array, DType
from tfmini_worker.compiler.lowering import lowering
from tfmini_worker.compiler.lowerings.gathering import gather
from tfmini_worker.compiler.lowerings.reductions import reduce
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.splitting import tasks_for
from tfmini_worker.compiler.native.values import Value
from tfmini_worker.compiler.steps import Out
from tfmini_worker.compiler.tensors import Sizes, Tensor
from tfmini_worker.compiler.trace import Refusal, Trace
from tfmini_worker.lanes import Emitter, Lanes

_MOST_KEPT = 64  # beyond this, a sort beats insertion


@lowering("TopKV2", static=[1])
def top_k(t: Trace, x: Tensor, k: Array, *, index_type: DType, out: Sizes) -> list[Tensor]:
    if not (x.size and 0 < k <= _MOST_KEPT):
        raise Refusal("it keeps nothing, or too much")
    values, places = t.empty(out, x.dtype), t.empty(out, index_type.numpy)
    t.call(_emit_top_k, math.prod(out[:-1]), x.shape[-1], int(k), x, Out(values), Out(places))
    return [values, places]


def _emit_top_k(
    f: Builder, rows: int, size: int, k: int, x: Value, values: Value, places: Value
) -> None:
    """Insertion into a sorted list. Of equal values the first stays ahead, and NaN comes last."""

    def beats(new: Value, old: Value) -> Value:
        return ~(new <= old) & new.eq(new)

    with f.parallel(rows, tasks_for(2 * rows * size) > 1) as row, f.loop(0, size) as column:
        kept, kept_places = values + row * k, places + row * k
        new, gap = f.load(x + (row * size + column)), f.variable(f.min(column, k))
        with f.forever() as settled:
            settled.when(gap.get().eq(0))
            settled.when(~beats(new, f.load(kept + gap.get() - 1)))
            with f.when(gap.get() < k):
                for list_ in (kept, kept_places):
                    f.store(f.load(list_ + gap.get() - 1), list_ + gap.get())
            gap.set(gap.get() - 1)
        with f.when(gap.get() < k):
            f.store(new, kept + gap.get())
            f.store(f.cast(column, places.type.element), kept_places + gap.get())


@lowering("InTopKV2")
def in_top_k(t: Trace, predictions: Tensor, targets: Tensor, k: Tensor) -> Tensor:
    classes = predictions.shape[1]
    clamped = t.map(_class_or_zero, targets, classes=classes)
    chosen = gather(t, predictions, t.reshape(clamped, (targets.size, 1)), axis=1, batch_dims=1)
    better = t.map(
        lambda e, x, own: e.cast(x > own, dtypes.int32), predictions, chosen, dtype=np.int32
    )
    is_finite = t.map(lambda e, x: e.call("fabs", x) < math.inf, predictions, dtype=bool)
    ranks, is_valid = reduce(t, better, [1]), reduce(t, is_finite, [1], "all")
    return t.map(_is_in_top, is_valid, ranks, k, targets, clamped)


def _class_or_zero(e: Emitter, target: Lanes, *, classes: int) -> Lanes:
    return e.select((target >= 0) & (target < classes), target, 0)


def _is_in_top(
    e: Emitter, is_valid: Lanes, rank: Lanes, k: Lanes, target: Lanes, clamped: Lanes
) -> Lanes:
    return is_valid & target.eq(clamped) & (e.cast(rank, e.dtype(k)) < k)

"""Deals rows out and merges them again, as a look-up in a sharded table does."""

from __future__ import annotations

import math

import numpy as np

from tfmini_worker.compiler.lowering import lowering
from tfmini_worker.compiler.lowerings.indexing import Failure, is_below, load_index, require_indices
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.values import Value
from tfmini_worker.compiler.steps import Out
from tfmini_worker.compiler.tensors import Rows, Tensor
from tfmini_worker.compiler.trace import Refusal, Trace

_MOST_PARTS = 16  # each has room for all the rows, and takes a pass over them


@lowering("DynamicPartition")
def partition(t: Trace, data: Tensor, owners: Tensor, *, num_partitions: int) -> list[Tensor]:
    if not data.size or num_partitions > _MOST_PARTS:
        raise Refusal("there are no rows, or too many parts")
    require_indices(t, owners, num_partitions)
    row, parts = data.shape[owners.rank :], []
    for number in range(num_partitions):
        # Parts by the same owners share their count, so that they can be used together.
        key = ("partition", owners, number)
        counted = t.empty((), np.int64)
        rows = t.memo.setdefault(key, Rows(counted, owners.size))
        t.memo["dealt", rows] = owners.size
        parts.append(t.empty((owners.size, *row), data.dtype, rows))
        inputs = (t.constant(number, owners.dtype), owners, data)
        t.call(_emit_part, owners.size, math.prod(row), *inputs, Out(parts[-1]), Out(counted))
    return parts


def _emit_part(
    f: Builder,
    size: int,
    width: int,
    number: Value,
    owners: Value,
    data: Value,
    part: Value,
    count: Value,
) -> None:
    found, wanted = f.variable(0), f.load(number)
    with f.loop(0, size) as position:
        # Every row is copied and only ours are kept: a branch here could not be predicted.
        f.copy(part + found.get() * width, data + position * width, width)
        found.set(found.get() + f.select(f.load(owners + position).eq(wanted), 1, 0))
    f.store(found.get(), count)


@lowering("DynamicStitch", "ParallelDynamicStitch", any_rows=True)
def stitch(t: Trace, indices: list[Tensor], data: list[Tensor]) -> Tensor:
    """Only for indices that a partition dealt out, which should name as many rows as it had."""
    lengths = {t.memo.get(("dealt", each.rows), 0) for each in indices}
    pairs = list(zip(indices, data))
    if (
        len(lengths) > 1
        or 0 in lengths
        or any(i.rows is not x.rows or i.rank > 1 for i, x in pairs)
    ):
        raise Refusal("the length of the result depends on the indices")
    result = t.empty((lengths.pop(), *data[0].shape[1:]), data[0].dtype)
    operands = [each for places, rows in pairs for each in (places.rows, places, rows)]
    t.call(
        _emit_stitch,
        result.shape[0],
        math.prod(result.shape[1:]),
        Out(result),
        *operands,
        can_fail=True,
    )
    return result


def _emit_stitch(f: Builder, length: int, width: int, result: Value, *operands: Value) -> Value:
    failure, last = Failure(f), f.variable(-1)
    f.clear(result, length * width)
    for size, indices, rows in zip(operands[::3], operands[1::3], operands[2::3]):
        with f.loop(0, size) as position:
            index = load_index(f, indices, position)
            last.set(f.max(index, last.get()))
            inside, outside = f.either(is_below(f, index, length))
            with inside:
                f.copy(result + index * width, rows + position * width, width)
            with outside:
                failure.set()
    return failure.get() | last.get().ne(length - 1)

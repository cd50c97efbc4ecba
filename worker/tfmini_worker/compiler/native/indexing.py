"""What the kernels that take indices share: checking them, and fetching their rows early."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.emitter import Kernel
from tfmini_worker.compiler.native.reduce import combine, identity, lanes_for
from tfmini_worker.compiler.native.splitting import should_parallelize
from tfmini_worker.compiler.native.target import LINE_BYTES, Target
from tfmini_worker.compiler.native.types import BOOL, I32, I64, U64, Type
from tfmini_worker.compiler.native.values import Int, Value, ceil_div, least
from tfmini_worker.compiler.native.vector_spans import VectorSpan, is_at_most

_MAX_LINES = 4  # of a long row; the hardware fetches the rest
_ROWS_AHEAD = 16  # about as many misses as a core can have in flight
_CACHED_BYTES = 256 * 1024
_INDICES_PER_TASK = 8192


def load_index(f: Builder, indices: Value, position: Int) -> Value:
    return f.cast(f.load(indices + position), I64)


def any_outside(
    f: Builder, indices: Value, count: Int, limit: Int, allow_negative: bool = False
) -> Value:
    """Whether any of `count` indices is outside `[0, limit)`.

    A pass of its own takes whole vectors of them, and leaves the loops that follow with no check.
    """
    return f.call(_checker(f.target, indices.type.element, allow_negative), indices, count, limit)


@functools.cache
def _checker(target: Target, element: Type, allow_negative: bool) -> Kernel:
    f = Builder([element.pointer, I64, I64], BOOL, target=target)
    indices, count, limit = f.arguments
    if element.kind == "int" and not allow_negative:
        # Seen as unsigned, the negative numbers come after the greatest positive one.
        limit = f.min(limit, min(1 << element.bits - 1, (1 << 63) - 1))
        element = Type("uint", element.bits)
    step, failed = functools.partial(combine, f, "max"), f.scratch(I32, 1)
    f.store(0, failed)
    with f.parallel(ceil_div(count, _INDICES_PER_TASK), should_parallelize(count // 8)) as task:
        start = task * _INDICES_PER_TASK
        run = VectorSpan(f, least(count - start, _INDICES_PER_TASK), lanes_for(f, element, count))
        highest = run.fold(step, identity("max", element), f.cast(indices + start, element.pointer))
        with f.when(f.cast(highest, I64 if element.kind == "int" else U64) >= limit):
            f.atomic_store(1, failed, "monotonic")
    return f.finish(f.load(failed).ne(0))


def prefetch_rows(
    f: Builder,
    tables: Sequence[Value],
    rows: Int,
    width: Int,
    indices: Value,
    position: Int,
    end: Int,
) -> None:
    """Asks for the row that an index after `position` names, in each table `[rows, width]`."""
    element = tables[0].type.element
    size, line = rows * width * element.size, LINE_BYTES // element.size
    if is_at_most(size, _CACHED_BYTES):
        return
    with f.when(size > _CACHED_BYTES):
        start = load_index(f, indices, least(position + _ROWS_AHEAD, end - 1)) * width
        reach = least(width, _MAX_LINES * line)
        skips = range(0, reach if isinstance(reach, int) else _MAX_LINES * line, line)
        # The last element too, as a row may straddle one more line.
        for skip in dict.fromkeys([*(least(skip, reach - 1) for skip in skips), reach - 1]):
            for table in tables:
                f.prefetch(table + start + skip)

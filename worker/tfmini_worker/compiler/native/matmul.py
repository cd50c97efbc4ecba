"""Matrix products of any size, layout and batch.

Most are computed in blocks, and thin ones as dot products or as a sum of rows of B. A long k is cut
into slices, whose products are added at the end. The sizes alone decide how a sum is split, so the
result does not depend on the number of threads.

A product with constant sizes has a kernel to itself. The others share a few general ones, which
call back for the epilogue, since planning at run time takes a lot of code.
"""

from __future__ import annotations

from dataclasses import replace

from tfmini_worker.compiler.native.builder import Builder, Workspace
from tfmini_worker.compiler.native.epilogue import Epilogue, KernelOutput
from tfmini_worker.compiler.native.folding import all_of, any_of, negated, provided
from tfmini_worker.compiler.native.matmul_blocks import emit_blocks
from tfmini_worker.compiler.native.matmul_dots import (
    dot_product_slices,
    emit_dot_products,
    suits_dot_products,
)
from tfmini_worker.compiler.native.matmul_plan import plan_product, reads_b_in_place
from tfmini_worker.compiler.native.matmul_result import MatMulResult
from tfmini_worker.compiler.native.matmul_row import (
    emit_row_product,
    row_product_slices,
    suits_row_product,
)
from tfmini_worker.compiler.native.matmul_spec import MatMul
from tfmini_worker.compiler.native.microkernel import Panels
from tfmini_worker.compiler.native.outlining import as_dynamic, outlined
from tfmini_worker.compiler.native.packing import Packing
from tfmini_worker.compiler.native.splitting import Split, should_parallelize, tasks_for, unravel
from tfmini_worker.compiler.native.target import LINE_BYTES, Target
from tfmini_worker.compiler.native.types import F64, I64, Type
from tfmini_worker.compiler.native.values import (
    Int,
    Value,
    ceil_div,
    choose,
    greatest,
    least,
    product,
    round_up,
)

__all__ = ["MatMul", "emit_matmul", "emit_pack_b", "gains_from_packed_b", "packed_b_size"]

_USUAL_ROWS = 32  # the guess for an m that is known only at run time
_FINISHED_AT_ONCE = 1024  # results, which stay in the first cache from their sum to their epilogue


def packed_b_size(target: Target, element: Type, k: int, n: int) -> int:
    """In elements."""
    width = Panels.of(target, element, n).width
    return ceil_div(n, width) * width * k


def gains_from_packed_b(
    target: Target, element: Type, m: int | None, n: int, k: int, transpose_b: bool
) -> bool:
    """Whether products that share a B should share a packed copy. A run-time `m` is None."""
    spec = MatMul(element, _USUAL_ROWS if m is None else m, n, k, False, transpose_b).simplified()
    reads_as_it_is = any_of(suits_dot_products(spec, target), reads_b_in_place(spec, target))
    return 0 not in (m, n, k) and reads_as_it_is is False


def emit_pack_b(f: Builder, spec: MatMul, b: Value, packed: Value) -> None:
    """Packs an unbatched B. The layout depends only on the element type, `k` and `n`."""
    if spec.n != 0:
        packing = Packing(
            Panels.of(f.target, spec.element, spec.n), spec.b_stride, spec.transpose_b
        )
        _pack_all(f, packing, spec.k, b, f.cast(packed, spec.element.pointer))


@outlined
def _pack_all(f: Builder, packing: Packing, k: Int, b: Value, packed: Value) -> None:
    panels, panel_size = packing.panels, k * packing.panels.width
    tasks = greatest(least(panels.count, tasks_for(k * panels.columns // 2)), 1)
    groups = Split(panels.count, tasks)
    with f.parallel(tasks) as group:
        first, end = groups.bounds(f, group)
        packing.emit(f, b, packed + first * panel_size, panel_size, k, first, end)


def emit_matmul(
    f: Builder,
    spec: MatMul,
    a: Value,
    b: Value,
    c: Value,
    workspace: Workspace,
    epilogue: Epilogue | None = None,
    b_is_packed: bool = False,
) -> None:
    """Emits the product. C must not overlap A or B, and `epilogue` must write to neither."""
    if b_is_packed and not spec.has_one_b:
        raise ValueError("only an unbatched B can be packed ahead")
    for _ in provided(f, all_of(*(size > 0 for size in (*spec.batch, spec.m, spec.n)))):
        spec = spec.simplified()
        a, b, c = (f.cast(pointer, spec.element.pointer) for pointer in (a, b, c))
        panels = Panels.of(f.target, spec.element, spec.n)
        result = MatMulResult.of(KernelOutput(c, spec.n, epilogue), panels.width)
        emit = _emit_product if spec.is_constant else _call_general_product
        emit(f, spec, a, b, result, workspace, b_is_packed)


def _call_general_product(
    f: Builder,
    spec: MatMul,
    a: Value,
    b: Value,
    result: MatMulResult,
    workspace: Workspace,
    b_is_packed: bool,
) -> None:
    """Most products need no workspace, so it is first called with none, and asks if it does."""
    operands = (_generalized(f, spec), a, b, result.as_callbacks(f), b_is_packed)
    size = f.scratch(I64, 1)
    f.store(0, size)
    _general_product(f, *operands, f.cast(f.const(I64, 0), spec.element.pointer), size)
    with f.when(f.load(size) > 0):
        _general_product(f, *operands, workspace(spec.element, f.load(size)), size)


def _generalized(f: Builder, spec: MatMul) -> MatMul:
    """Keeps only the constants that call for tiles of another shape."""

    def general(size: Int, most: int) -> Int:
        return size if isinstance(size, int) and size <= most else as_dynamic(f, size)

    return replace(
        spec,
        m=general(spec.m, 3),
        n=general(spec.n, Panels.of(f.target, spec.element, as_dynamic(f, spec.n)).width),
        k=as_dynamic(f, spec.k),
        batch_a=tuple(general(size, 1) for size in spec.batch_a),
        batch_b=tuple(general(size, 1) for size in spec.batch_b),
    )


@outlined
def _general_product(
    f: Builder,
    spec: MatMul,
    a: Value,
    b: Value,
    result: MatMulResult,
    b_is_packed: bool,
    memory: Value,
    memory_size: Value,
) -> None:
    """If `memory` is too small, this only writes the size that it needs to `memory_size`."""

    def workspace(_: Type, count: Int) -> Value:
        with f.when(f.load(memory_size) < count):
            f.store(count, memory_size)
            f.ret()
        return memory

    _emit_product(f, spec, a, b, result, workspace, b_is_packed)


def _emit_product(
    f: Builder,
    spec: MatMul,
    a: Value,
    b: Value,
    result: MatMulResult,
    workspace: Workspace,
    b_is_packed: bool,
) -> None:
    """For a product that has results. It calls `workspace` at most once, before any work."""
    rows, columns = product((*spec.batch, spec.m)), spec.n
    # A single column would fill one lane of each vector; as a row, it has the same layout.
    is_transposed = spec.n == 1 and spec.transpose_a and not b_is_packed
    if is_transposed:
        spec = MatMul(spec.element, 1, spec.m, spec.k, batch_a=spec.batch_b, batch_b=spec.batch_a)
        spec, a, b = spec.simplified(), b, a
    is_dots = False if b_is_packed else suits_dot_products(spec, f.target)
    is_row = False if b_is_packed else suits_row_product(spec, f.target)
    is_thin = any_of(is_dots, is_row)
    plan = plan_product(f, spec, b_is_packed)
    slices = choose(is_dots, dot_product_slices(spec, f.target), plan.slices)
    slices = choose(is_row, row_product_slices(spec, f.target), slices)

    # Only whole sums in blocks of the result's own shape can go through the epilogue at once.
    is_deferred = any_of(slices > 1, all_of(result.has_epilogue, any_of(is_thin, is_transposed)))
    packs_ahead = all_of(not b_is_packed, negated(is_thin), plan.packs_ahead)
    line = LINE_BYTES // spec.element.size
    sums_size = choose(is_deferred, round_up(slices * spec.results, line), 0)
    size = sums_size + choose(packs_ahead, plan.panels.padded * spec.k, 0)
    sums = result.pointer
    if size != 0:
        memory = workspace(spec.element, size)
        sums = choose(is_deferred, memory, sums)
        for _ in provided(f, packs_ahead):
            emit_pack_b(f, spec, b, memory + sums_size)
        b = choose(packs_ahead, memory + sums_size, b)

    for _ in provided(f, is_dots):
        emit_dot_products(f, spec, slices, a, b, sums)
    for _ in provided(f, is_row):
        emit_row_product(f, spec, slices, a, b, sums)
    for _ in provided(f, negated(is_thin)):
        is_fused = all_of(result.has_epilogue, not is_transposed, plan.slices <= 1)
        emit_blocks(f, spec, plan, a, b, sums, result, is_fused)
    for _ in provided(f, is_deferred):
        _finish(f, sums, slices, rows, columns, result)


def _finish(
    f: Builder, sums: Value, slices: Int, rows: Int, columns: Int, result: MatMulResult
) -> None:
    """Adds the slices' products, and writes them through the epilogue."""
    results, height = rows * columns, greatest(_FINISHED_AT_ONCE // columns, 1)
    grid = (ceil_div(rows, height), ceil_div(columns, _FINISHED_AT_ONCE))
    with f.parallel(product(grid), should_parallelize(results * (slices + 2) // 4)) as task:
        down, across = unravel(task, grid)
        top, left = down * height, across * _FINISHED_AT_ONCE
        bottom, right = f.min(top + height, rows), f.min(left + _FINISHED_AT_ONCE, columns)
        start, stop = top * columns + left, (bottom - 1) * columns + right
        totals = choose(result.has_epilogue, sums, result.pointer) + start
        for _ in provided(f, slices > 1):
            numbers = (as_dynamic(f, number) for number in (stop - start, slices, results))
            _add_slices(f, sums + start, totals, *numbers)
        for _ in provided(f, result.has_epilogue):
            result.write(f, totals, columns, top, bottom, left, right)


@outlined
def _add_slices(
    f: Builder, sums: Value, totals: Value, size: Value, slices: Value, stride: Value
) -> None:
    """Adds in float64, so that no number of slices is too many. `totals` may be the first."""
    element = sums.type.element
    lanes = f.target.lanes(element)
    for start, count in f.chunks(size, lanes):
        total = f.variable(f.const(F64.vector(lanes), 0))
        with f.loop(0, slices) as index:
            term = f.load(sums + (index * stride + start), lanes, count)
            total.set(total.get() + f.cast(term, F64))
        f.store(f.cast(total.get(), element), totals + start, count)

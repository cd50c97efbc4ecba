"""Matrix products of any size, layout and batch.

Most are computed in blocks, and thin ones as dot products. A long k is cut into slices, whose
products are added at the end. The sizes alone decide how a sum is split, so the result does not
depend on the number of threads.
"""

from __future__ import annotations

from tfmini_worker.compiler.native.builder import Builder, Workspace
from tfmini_worker.compiler.native.epilogue import Epilogue, Output
from tfmini_worker.compiler.native.folding import all_of, any_of, negated, provided
from tfmini_worker.compiler.native.matmul_blocks import emit_blocks
from tfmini_worker.compiler.native.matmul_dots import (
    dot_product_slices,
    emit_dot_products,
    suits_dot_products,
)
from tfmini_worker.compiler.native.matmul_plan import plan_product, reads_b_in_place
from tfmini_worker.compiler.native.matmul_spec import MatMul
from tfmini_worker.compiler.native.microkernel import Panels
from tfmini_worker.compiler.native.outlining import outlined, unbaked
from tfmini_worker.compiler.native.packing import Packing
from tfmini_worker.compiler.native.splitting import Split, is_worth_sharing, tasks_for, unravel
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.types import F64, Type
from tfmini_worker.compiler.native.values import (
    Int,
    Value,
    ceil_div,
    choose,
    greatest,
    least,
    product,
)

__all__ = ["MatMul", "emit_matmul", "emit_pack_b", "gains_from_packed_b", "packed_b_size"]

_USUAL_ROWS = 32  # what a run-time m is taken for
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
    sizes = (*spec.batch, spec.m, spec.n)
    for _ in provided(f, all_of(*(size > 0 for size in sizes))):
        output, b = Output(c, spec.n, epilogue), f.cast(b, spec.element.pointer)
        _emit_product(f, spec.simplified(), a, b, output, workspace, b_is_packed)


def _emit_product(
    f: Builder,
    spec: MatMul,
    a: Value,
    b: Value,
    output: Output,
    workspace: Workspace,
    b_is_packed: bool,
) -> None:
    rows = product((*spec.batch, spec.m))
    # A single column would fill one lane of each vector; as a row, it has the same layout.
    is_turned = spec.n == 1 and spec.transpose_a and not b_is_packed
    if is_turned:
        spec = MatMul(spec.element, 1, spec.m, spec.k, batch_a=spec.batch_b, batch_b=spec.batch_a)
        spec, a, b = spec.simplified(), b, a
    is_thin = False if b_is_packed else suits_dot_products(spec, f.target)
    plan = plan_product(f, spec, b_is_packed)
    slices = choose(is_thin, dot_product_slices(spec, f.target), plan.slices)

    # Only whole sums in blocks of the output's own shape can go through the epilogue at once.
    has_epilogue = output.epilogue is not None
    is_deferred = any_of(slices > 1, all_of(has_epilogue, any_of(is_thin, is_turned)))
    sums = output.pointer
    if is_deferred is not False:
        deferred = workspace(spec.element, choose(is_deferred, slices * spec.results, 0))
        sums = choose(is_deferred, deferred, sums)

    for _ in provided(f, is_thin):
        emit_dot_products(f, spec, slices, a, b, sums)
    for _ in provided(f, negated(is_thin)):
        if plan.packs_ahead is not False and not b_is_packed:
            size = choose(plan.packs_ahead, plan.panels.padded * spec.k, 0)
            packed = workspace(spec.element, size)
            for _ in provided(f, plan.packs_ahead):
                emit_pack_b(f, spec, b, packed)
            b = choose(plan.packs_ahead, packed, b)
        is_fused = all_of(has_epilogue and not is_turned, plan.slices <= 1)
        emit_blocks(f, spec, plan, a, b, sums, output, is_fused)
    for _ in provided(f, is_deferred):
        _finish(f, sums, slices, rows, output)


def _finish(f: Builder, sums: Value, slices: Int, rows: Int, output: Output) -> None:
    """Adds the slices' products, and writes them through the epilogue."""
    n, results = output.columns, rows * output.columns
    height = greatest(_FINISHED_AT_ONCE // n, 1)
    grid = (ceil_div(rows, height), ceil_div(n, _FINISHED_AT_ONCE))
    with f.parallel(product(grid), is_worth_sharing(results * (slices + 2) // 4)) as task:
        down, across = unravel(task, grid)
        top, left = down * height, across * _FINISHED_AT_ONCE
        bottom, right = f.min(top + height, rows), f.min(left + _FINISHED_AT_ONCE, n)
        start, stop = top * n + left, (bottom - 1) * n + right
        totals = output.pointer if output.epilogue is None else sums
        for _ in provided(f, slices > 1):
            numbers = (unbaked(f, number) for number in (stop - start, slices, results))
            _add_slices(f, sums + start, totals + start, *numbers)
        if output.epilogue is not None:
            with f.loop(top, bottom) as row:
                output.write_row(f, totals + (row * n + left), row, left, right)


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

"""Thin products whose operands both run along k, which the vectors then do too.

One operand has a few rows and the other many; each result is the dot product of one of each.
"""

from __future__ import annotations

from collections.abc import Sequence

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.folding import all_of, any_of, negated, provided
from tfmini_worker.compiler.native.matmul_spec import MatMul
from tfmini_worker.compiler.native.outlining import as_dynamic, outlined
from tfmini_worker.compiler.native.splitting import Split, should_parallelize, specialize, unravel
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.values import (
    Condition,
    Int,
    Value,
    ceil_div,
    choose,
    greatest,
    product,
    round_up,
)
from tfmini_worker.numerics.summation import MAX_BLOCK_TERMS

_FEW = 4  # with so few rows, transposing the other operand costs more than it saves
_SUMS = 8  # at once, which hides the latency of adding
_TASK_TERMS = 16 * 1024  # of the operand with many rows


def suits_dot_products(spec: MatMul, target: Target) -> Condition:
    if spec.transpose_a:
        return False
    is_long = not isinstance(spec.k, int) or spec.k >= 2 * target.lanes(spec.element)
    is_thin = any_of(spec.m <= _FEW, spec.n <= _FEW) if spec.transpose_b else spec.n <= 1
    return all_of(is_long, is_thin)


def dot_product_slices(spec: MatMul, target: Target) -> Int:
    """Into how many slices to cut k."""
    longest = MAX_BLOCK_TERMS * target.lanes(spec.element)
    return greatest(ceil_div(spec.k, longest), 1)


def emit_dot_products(f: Builder, spec: MatMul, slices: Int, a: Value, b: Value, c: Value) -> None:
    """Writes a C for each slice."""
    m, n, k, results = spec.m, spec.n, spec.k, spec.results
    a_has_few = _a_has_few(spec)
    few, many = choose(a_has_few, m, n), choose(a_has_few, n, m)
    depths = Split(k, slices).divided()
    rows_per_task = round_up(_TASK_TERMS // greatest(depths.longest, 1) + 1, _SUMS)
    grid = (product(spec.batch), slices, ceil_div(many, rows_per_task))
    cycles = results * k // f.target.lanes(spec.element)
    with f.parallel(product(grid), should_parallelize(cycles)) as task:
        batch, k_slice, block = unravel(task, grid)
        front, first = depths.start(f, k_slice), block * rows_per_task
        a_offset, b_offset = spec.offsets(batch)
        a, b = a + (a_offset + front), b + (b_offset + front)
        c += k_slice * results + batch * (m * n) + first * choose(a_has_few, 1, n)
        sizes = (f.min(many - first, rows_per_task), depths.size(f, k_slice), k, n)
        of_few, of_many = choose(a_has_few, a, b), choose(a_has_few, b, a) + first * k
        _dot_products(f, a_has_few, few, of_few, of_many, c, *(as_dynamic(f, n) for n in sizes))


def _a_has_few(spec: MatMul) -> Condition:
    """Settled by a constant size where one can, as that leaves less code to compile."""
    m, n = spec.m, spec.n
    if isinstance(m, int) and isinstance(n, Value):
        return m <= _FEW and spec.transpose_b
    if isinstance(n, int) and isinstance(m, Value):
        return n > _FEW
    return m <= n


@outlined
def _dot_products(
    f: Builder,
    a_has_few: Condition,
    few: Int,
    of_few: Value,
    of_many: Value,
    c: Value,
    many: Value,
    depth: Value,
    stride: Value,
    c_stride: Value,
) -> None:
    for height in specialize(f, few, range(1, _FEW + 1)):
        width = _SUMS // height
        few_rows = [of_few + i * stride for i in range(height)]
        with f.loop(0, many, width) as first:
            # The last iteration repeats the last row, and drops the repeated results.
            count = f.min(many - first, width)
            many_rows = [of_many + (first + f.min(j, count - 1)) * stride for j in range(width)]
            sums = _sums(f, few_rows, many_rows, depth)
            for _ in provided(f, a_has_few):
                for i in range(height):
                    row = f.shuffle(sums, range(i * width, (i + 1) * width))
                    f.store(row, c + (i * c_stride + first), count)
            for _ in provided(f, negated(a_has_few)):
                transposed = [i * width + j for j in range(width) for i in range(height)]
                f.store(f.shuffle(sums, transposed), c + first * height, count * height)


def _sums(f: Builder, few_rows: Sequence[Value], many_rows: Sequence[Value], depth: Value) -> Value:
    """A vector of the dot product of each of `few_rows` with each of `many_rows`."""
    element = few_rows[0].type.element
    lanes = f.target.lanes(element)
    zero = f.const(element.vector(lanes), 0)
    sums = [[f.variable(zero) for _ in many_rows] for _ in few_rows]
    for start, count in f.chunks(depth, lanes):
        vectors = [f.load(row + start, lanes, count) for row in many_rows]
        for row, totals in zip(few_rows, sums):
            shared = f.load(row + start, lanes, count)
            for vector, total in zip(vectors, totals):
                total.set(f.fma(shared, vector, total.get()))
    vectors = [total.get() for totals in sums for total in totals]
    return _sum_each(f, vectors + [zero] * (_SUMS - len(vectors)))


def _sum_each(f: Builder, vectors: list[Value]) -> Value:
    """A lane for the sum of each vector's lanes. Both counts must be powers of two."""
    wanted = len(vectors)
    while (total := sum(vector.type.lanes for vector in vectors)) > wanted or len(vectors) > 1:
        pairs: list[tuple[Value, Value | None]] = [*zip(vectors[::2], vectors[1::2])]
        lanes = total // max(len(pairs), 1)
        pairs = pairs or [(vectors[0], None)]
        if total > wanted:
            evens, odds = range(0, lanes, 2), range(1, lanes, 2)
            vectors = [f.shuffle(x, evens, y) + f.shuffle(x, odds, y) for x, y in pairs]
        else:
            vectors = [f.shuffle(x, range(lanes), y) for x, y in pairs]
    return vectors[0]

from dataclasses import replace

import numpy as np
import pytest

from tests.support.native import (
    assert_computes,
    at_run_time,
    build,
    run,
    whole_numbers,
    workspace,
    workspace_in,
)
from tfmini_worker.compiler.native.epilogue import Prefetching
from tfmini_worker.compiler.native.matmul import (
    MatMul,
    emit_matmul,
    emit_pack_b,
    gains_from_packed_b,
    packed_b_size,
)
from tfmini_worker.compiler.native.matmul_sum import emit_matmul_sum
from tfmini_worker.compiler.native.target import current_target, named_target
from tfmini_worker.compiler.native.types import F32, F64

PRODUCTS = [
    MatMul(F32, 1, 1, 1),
    MatMul(F32, 17, 1, 1, True, True),
    MatMul(F32, 13, 10, 37),
    MatMul(F32, 301, 1, 43, True, False, (1,), (3,)),  # turned into a row
    MatMul(F32, 50, 3, 29, True),
    MatMul(F32, 67, 131, 530),  # several passes over k
    MatMul(F64, 67, 45, 301, True, True),
    MatMul(F32, 301, 27, 330, False, True),  # B is packed ahead
    MatMul(F32, 199, 261, 70, True),
    MatMul(F32, 2, 2500, 43),  # B is streamed
    MatMul(F64, 9, 301, 43),
    MatMul(F32, 2, 301, 43, False, True),  # dot products
    MatMul(F64, 301, 1, 43),
    MatMul(F32, 100, 2100, 2, True),
    MatMul(F32, 7, 19, 5, False, True, (2, 1), (1, 3)),
    MatMul(F32, 7, 19, 5, False, False, (2, 3), (1, 1)),
    MatMul(F64, 33, 75, 64, True, False, (5,), (1,)),
    MatMul(F32, 3, 5, 40, False, True, (1,), (4,)),
    MatMul(F32, 21, 37, 3001, True),  # slices of k give the cores work
    MatMul(F64, 7, 9, 2500, True, True, (2,), (2,)),
    MatMul(F32, 1, 1100, 771),  # a single row, in slices
    MatMul(F64, 1, 2301, 23, False, False, (1,), (3,)),
    MatMul(F32, 5, 601, 1500),  # a streamed B in slices
    MatMul(F32, 3, 5, 40_000, False, True),  # dot products in slices
    MatMul(F32, 301, 3, 43, False, True),
    MatMul(F32, 3, 9, 0),
    MatMul(F32, 3, 9, 0, False, True),
    MatMul(F32, 30, 90, 0, True, True),
    MatMul(F32, 0, 9, 4),
    MatMul(F32, 3, 0, 4),
    MatMul(F32, 3, 2, 4, batch_a=(0,), batch_b=(1,)),
]


def operands(spec):
    dtype = f"float{spec.element.bits}"
    a = whole_numbers((*spec.batch_a, spec.m, spec.k), dtype)
    b = whole_numbers((*spec.batch_b, spec.k, spec.n), dtype, seed=1)
    return [a.mT if spec.transpose_a else a, b.mT if spec.transpose_b else b], a @ b


def hidden(f, spec, names):
    """`spec`, with the sizes among m, n, k and b (the batch) that `names` has known at run time."""
    changes = {name: at_run_time(f, getattr(spec, name)) for name in "mnk" if name in names}
    for name in ("batch_a", "batch_b") if "b" in names else ():
        changes[name] = tuple(1 if n == 1 else at_run_time(f, n) for n in getattr(spec, name))
    return replace(spec, **changes)


def check(spec, names, fused):
    def emit(f, *arguments):
        emit_matmul(f, hidden(f, spec, names), *arguments)

    assert_computes(emit, *operands(spec), needs_workspace=True, fused=fused)


def sizes(spec):
    return f"{spec.m}x{spec.n}x{spec.k}"


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("names", ["", "mnkb"])
@pytest.mark.parametrize("spec", PRODUCTS, ids=sizes)
def test_product(cpu, spec, names, fused):
    check(spec, names, fused)


@pytest.mark.parametrize(
    "names", ["m", "k", *(pytest.param(x, marks=pytest.mark.slow) for x in ("n", "mn", "mk", "b"))]
)
@pytest.mark.parametrize("spec", PRODUCTS, ids=sizes)
def test_product_with_some_sizes_at_run_time(spec, names):
    check(spec, names, fused=True)


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
def test_one_kernel_serves_every_shape(cpu, transpose_a, transpose_b):
    random = np.random.default_rng(0)
    for _ in range(60):
        m, n, k = (int(2**power) - 1 for power in random.uniform(0, [8, 9, 10]))
        spec = MatMul(F32, m, n, k, transpose_a, transpose_b)
        (a, b), expected = operands(spec)

        def emit(f, a, b, c, numbers, memory, spec=spec):
            m, n, k = (f.load(numbers + index) for index in range(3))
            emit_matmul(f, replace(spec, m=m, n=n, k=k), a, b, c, workspace_in(f, memory))

        arrays = (a, b, np.full_like(expected, np.nan), np.array([m, n, k]), workspace())
        np.testing.assert_array_equal(run(emit, *arrays)[2], expected, err_msg=sizes(spec))


@pytest.mark.parametrize("names", ["", "k"])
@pytest.mark.parametrize(
    "spec",
    [
        MatMul(F32, 2, 3, 3_000_000, True),
        MatMul(F32, 2, 3, 3_000_000),
        MatMul(F32, 1, 2, 6_000_000, False, True),
        MatMul(F32, 3, 1, 3_000_000, True),
        MatMul(F32, 1, 130, 200_000),
        MatMul(F32, 2, 130, 200_000),
    ],
    ids=sizes,
)
def test_a_long_sum_keeps_its_digits(spec, names):
    a, b = np.full(spec.m * spec.k, 0.1, np.float32), np.ones(spec.k * spec.n, np.float32)

    def emit(f, a, b, c, memory):
        emit_matmul(f, hidden(f, spec, names), a, b, c, workspace_in(f, memory))

    result = run(emit, a, b, np.zeros((spec.m, spec.n), np.float32), workspace())[2]
    np.testing.assert_allclose(result, 0.1 * spec.k, rtol=2e-5)


@pytest.mark.parametrize("names", ["", "m"])
@pytest.mark.parametrize(
    "spec", [MatMul(F32, 32, 75, 601), MatMul(F64, 2, 21, 35, False, True)], ids=sizes
)
def test_product_with_packed_b(cpu, spec, names):
    def emit(f, a, b, c, workspace, epilogue):
        packed = workspace(spec.element, packed_b_size(f.target, spec.element, spec.k, spec.n))
        emit_pack_b(f, spec, b, packed)
        emit_matmul(f, hidden(f, spec, names), a, packed, c, workspace, epilogue, b_is_packed=True)

    assert_computes(emit, *operands(spec), needs_workspace=True, fused=True)


@pytest.mark.parametrize(
    ("m", "n", "k", "transpose_b", "gains"),
    [
        (32, 512, 256, False, True),
        (None, 512, 256, False, True),
        (2, 512, 256, False, False),
        (2, 512, 256, True, False),
        (None, 8, 8, False, False),
        (None, 512, 0, True, False),
    ],
)
def test_only_a_large_b_that_many_rows_use_gains_from_packing(m, n, k, transpose_b, gains):
    assert gains_from_packed_b(named_target("avx2"), F32, m, n, k, transpose_b) is gains


@pytest.mark.parametrize("names", ["", "m"])
def test_an_epilogue_can_prefetch_every_line_of_a_large_result(names):
    spec = MatMul(F32, 301, 257, 40)
    (a, b), product = operands(spec)

    def emit(f, a, b, c, announced, memory):
        def prefetch(row, column):
            with f.when(column < spec.n):
                f.store(1, announced + (row * spec.n + column))

        epilogue = Prefetching(lambda results, at: results, prefetch)
        emit_matmul(f, hidden(f, spec, names), a, b, c, workspace_in(f, memory), epilogue)

    _, _, c, announced, _ = run(emit, a, b, 0 * product, 0 * product, workspace())
    np.testing.assert_array_equal(c, product)
    assert announced[:, ::16].all()


def test_layers_with_a_run_time_batch_share_one_kernel():
    def callees(n, k, epilogue):
        def emit(f, x, memory):
            spec = MatMul(F32, at_run_time(f, 32), n, k)
            emit_matmul(f, spec, x, x, x, workspace_in(f, memory), epilogue)

        return {callee.symbol for callee in build(emit, [whole_numbers(()), workspace(0)]).callees}

    width = 8 * current_target().lanes(F32)
    assert len(callees(width, 100, None) | callees(3 * width + 1, 700, lambda x, at: x * x)) == 1


@pytest.mark.parametrize("names", ["", "mnk"])
def test_nan_and_infinity_reach_only_their_own_results(names):
    spec = MatMul(F32, 13, 10, 37)
    (a, b), _ = operands(spec)
    a[3, 5], b[7, 9] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        expected = (a[:, :, None] * b).sum(axis=1)

    def emit(f, *arguments):
        emit_matmul(f, hidden(f, spec, names), *arguments)

    assert_computes(emit, [a, b], expected, needs_workspace=True)


@pytest.mark.parametrize("names", ["", "k", "mnk"])
@pytest.mark.parametrize(
    "spec",
    [MatMul(F32, 61, 75, 200, True), MatMul(F64, 5, 21, 3, False, True), MatMul(F32, 5, 7, 0)],
    ids=sizes,
)
def test_sum_of_products(cpu, spec, names):
    (a, b), product = operands(spec)

    def emit(f, a, b, twice_a, thrice_b, *rest):
        terms = [(a, b), (twice_a, b), (twice_a, thrice_b)]
        emit_matmul_sum(f, hidden(f, spec, names), terms, *rest)

    assert_computes(emit, [a, b, 2 * a, 3 * b], 9 * product, needs_workspace=True, fused=True)

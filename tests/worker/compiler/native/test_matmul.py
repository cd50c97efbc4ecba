import numpy as np
import pytest

from tests.support.native import assert_computes, whole_numbers
from tfmini_worker.compiler.native.matmul import MatMul, emit_matmul, emit_pack_b
from tfmini_worker.compiler.native.matmul_sum import emit_matmul_sum, matmul_sum_workspace_bytes
from tfmini_worker.compiler.native.target import current_target
from tfmini_worker.compiler.native.types import F32, F64

PRODUCTS = [
    MatMul(F32, 1, 1, 1),
    MatMul(F32, 17, 1, 1, True, True),
    MatMul(F32, 13, 10, 37),
    MatMul(F32, 301, 1, 43, True, False, (), (3,)),  # turned into a row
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
    MatMul(F32, 7, 19, 5, False, True, (2, 1), (3,)),
    MatMul(F32, 7, 19, 5, False, False, (2, 3), ()),
    MatMul(F64, 33, 75, 64, True, False, (5,), (1,)),
    MatMul(F32, 3, 5, 40, False, True, (), (4,)),
    MatMul(F32, 3, 9, 0),
    MatMul(F32, 0, 9, 4),
    MatMul(F32, 3, 0, 4),
    MatMul(F32, 3, 2, 4, batch_a=(0,), batch_b=(1,)),
]


def operands(spec):
    dtype = f"float{spec.element.bits}"
    a = whole_numbers((*spec.batch_a, spec.m, spec.k), dtype)
    b = whole_numbers((*spec.batch_b, spec.k, spec.n), dtype, seed=1)
    return [a.mT if spec.transpose_a else a, b.mT if spec.transpose_b else b], a @ b


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("spec", PRODUCTS, ids=lambda s: f"{s.m}x{s.n}x{s.k}")
def test_product(cpu, spec, fused):
    def emit(f, *arguments):
        emit_matmul(f, spec, *arguments)

    assert_computes(emit, *operands(spec), spec.workspace_bytes(current_target()), fused)


@pytest.mark.parametrize("spec", [MatMul(F32, 32, 75, 601), MatMul(F64, 2, 21, 35, False, True)])
def test_product_with_packed_b(cpu, spec):
    def emit(f, a, b, c, packed, epilogue):
        emit_pack_b(f, spec, b, packed)
        emit_matmul(f, spec, a, packed, c, f.const(packed.type, 0), epilogue, b_is_packed=True)

    assert_computes(emit, *operands(spec), spec.packed_b_bytes(current_target()), fused=True)


def test_nan_and_infinity_reach_only_their_own_results():
    spec = MatMul(F32, 13, 10, 37)
    (a, b), _ = operands(spec)
    a[3, 5], b[7, 9] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        expected = (a[:, :, None] * b).sum(axis=1)
    size = spec.workspace_bytes(current_target())
    assert_computes(lambda f, *rest: emit_matmul(f, spec, *rest), [a, b], expected, size)


@pytest.mark.parametrize(
    "spec", [MatMul(F32, 61, 75, 200, True), MatMul(F64, 5, 21, 3, False, True)]
)
def test_sum_of_products(cpu, spec):
    (a, b), product = operands(spec)

    def emit(f, a, b, twice_a, thrice_b, *rest):
        emit_matmul_sum(f, spec, [(a, b), (twice_a, b), (twice_a, thrice_b)], *rest)

    size = matmul_sum_workspace_bytes(spec, 3, current_target())
    assert_computes(emit, [a, b, 2 * a, 3 * b], 9 * product, size, fused=True)

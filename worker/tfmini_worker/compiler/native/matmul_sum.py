"""A sum of matrix products as one longer product.

The gradient of a weight that is used many times, as in an unrolled recurrent network, is such a
sum. Joined along k, its terms are added in registers instead of through memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.epilogue import Epilogue
from tfmini_worker.compiler.native.matmul import MatMul, emit_matmul
from tfmini_worker.compiler.native.microkernel import Panels
from tfmini_worker.compiler.native.packing import pack_kernel
from tfmini_worker.compiler.native.splitting import tasks_for
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.types import I64
from tfmini_worker.compiler.native.values import Value


def matmul_sum_workspace_bytes(spec: MatMul, terms: int, target: Target) -> int:
    return terms * (spec.packed_b_bytes(target) + spec.m * spec.k * spec.element.size)


def emit_matmul_sum(
    f: Builder,
    spec: MatMul,
    operands: Sequence[tuple[Value, Value]],
    c: Value,
    workspace: Value,
    epilogue: Epilogue | None = None,
) -> None:
    """`c = sum(a @ b for a, b in operands)`, where the unbatched `spec` describes each term."""
    if spec.batch:
        raise ValueError("only unbatched products can be summed")
    whole, pointer = replace(spec, k=spec.k * len(operands)), spec.element.pointer
    panels = Panels.of(f.target, spec.element, spec.n)
    packed_b = f.cast(workspace, pointer)
    joined_a = packed_b + whole.k * panels.padded
    addresses = f.scratch(I64, 2 * len(operands))
    for index, operand in enumerate(operand for pair in operands for operand in pair):
        f.store(f.cast(operand, I64), addresses + index)
    pack = pack_kernel(f.target, spec.element, panels, spec.b_stride, spec.transpose_b)
    with f.parallel(len(operands), tasks_for(whole.k * (spec.m + spec.n) / 2) > 1) as term:
        a, b = (f.cast(f.load(addresses + 2 * term + side), pointer) for side in (0, 1))
        packed = packed_b + term * (spec.k * panels.width)
        f.call(pack, b, packed, whole.k * panels.width, spec.k, 0, panels.count)
        if spec.transpose_a:
            f.copy(joined_a + term * (spec.k * spec.m), a, spec.k * spec.m)
        else:
            with f.loop(0, spec.m) as row:
                f.copy(joined_a + (row * whole.k + term * spec.k), a + row * spec.k, spec.k)
    emit_matmul(f, whole, joined_a, packed_b, c, workspace, epilogue, b_is_packed=True)

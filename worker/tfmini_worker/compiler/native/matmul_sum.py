"""A sum of matrix products as one longer product.

The gradient of a weight that is used many times, as in an unrolled recurrent network, is such a
sum. Joined along k, its terms are added in registers instead of through memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tfmini_worker.compiler.native.builder import Builder, Workspace
from tfmini_worker.compiler.native.epilogue import Epilogue
from tfmini_worker.compiler.native.matmul import MatMul, emit_matmul
from tfmini_worker.compiler.native.microkernel import Panels
from tfmini_worker.compiler.native.packing import Packing
from tfmini_worker.compiler.native.splitting import should_parallelize
from tfmini_worker.compiler.native.types import I64
from tfmini_worker.compiler.native.values import Value


def emit_matmul_sum(
    f: Builder,
    spec: MatMul,
    operands: Sequence[tuple[Value, Value]],
    c: Value,
    workspace: Workspace,
    epilogue: Epilogue | None = None,
) -> None:
    """`c = sum(a @ b for a, b in operands)`, where the unbatched `spec` describes each term."""
    if spec.batch:
        raise ValueError("only unbatched products can be summed")
    if 0 in (spec.m, spec.n):
        return
    whole, pointer = replace(spec, k=spec.k * len(operands)), spec.element.pointer
    panels = Panels.of(f.target, spec.element, spec.n)
    packed_b = workspace(spec.element, whole.k * panels.padded)
    joined_a = workspace(spec.element, whole.k * spec.m)
    addresses = f.scratch(I64, 2 * len(operands))
    for index, operand in enumerate(operand for pair in operands for operand in pair):
        f.store(f.cast(operand, I64), addresses + index)
    packing = Packing(panels, spec.b_stride, spec.transpose_b)
    with f.parallel(len(operands), should_parallelize(whole.k * (spec.m + spec.n) // 2)) as term:
        a, b = (f.cast(f.load(addresses + 2 * term + side), pointer) for side in (0, 1))
        packed = packed_b + term * (spec.k * panels.width)
        packing.emit(f, b, packed, whole.k * panels.width, spec.k, 0, panels.count)
        if spec.transpose_a:
            f.copy(joined_a + term * (spec.k * spec.m), a, spec.k * spec.m)
        else:
            with f.loop(0, spec.m) as row:
                f.copy(joined_a + (row * whole.k + term * spec.k), a + row * spec.k, spec.k)
    emit_matmul(f, whole, joined_a, packed_b, c, workspace, epilogue, b_is_packed=True)

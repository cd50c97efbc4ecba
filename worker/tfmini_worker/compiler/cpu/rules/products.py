"""Matrix products. One that is used again and again has its right-hand matrix packed once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfmini_worker.compiler.cpu.selection import Selection, rule
from tfmini_worker.compiler.cpu.statements import Allocator, Out
from tfmini_worker.compiler.cpu.views import View
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.formulas import record
from tfmini_worker.compiler.ir.program import Instruction
from tfmini_worker.compiler.ir.sizes import Size, Sizes, constants, product
from tfmini_worker.compiler.native.builder import Builder, Workspace
from tfmini_worker.compiler.native.epilogue import Epilogue
from tfmini_worker.compiler.native.matmul import (
    MatMul,
    emit_matmul,
    emit_pack_b,
    gains_from_packed_b,
    packed_b_size,
)
from tfmini_worker.compiler.native.matmul_sum import emit_matmul_sum
from tfmini_worker.compiler.native.types import Type
from tfmini_worker.compiler.native.values import Value

_MAX_HOISTED_BYTES = 32 << 20  # of all the packed copies that loops keep beside their weights
_MAX_JOINED_BYTES = 32 << 20  # beyond this, copying the terms of a sum together costs too much


@rule(p.Dot)
def dot(s: Selection, primitive: p.Dot, each: Instruction, *operands: View) -> View:
    shape, (a, b) = each.outputs[0].shape, operands[:2]
    if 0 in (*shape, a.shape[-1]):
        return s.constant(np.zeros((), a.dtype)).broadcast(shape)
    transposes = [all(map(_is_transposed, operands[side::2])) for side in (0, 1)]
    stored = [_transposed(x) if transposes[index % 2] else x for index, x in enumerate(operands)]
    batches = [(1,) * (len(shape) - x.rank) + x.shape[:-2] for x in (a, b)]
    spec = (*shape[-2:], a.shape[-1], *transposes, *batches)
    if len(operands) > 2:
        return _sum_of_products(s, spec, stored, shape)
    result = s.output(each.outputs[0])
    packed = _packed(s, stored[1], transposes[1], product(shape[:-1])) if b.rank == 2 else None
    arrays = stored[0], packed or stored[1], Out(result, shape[-1])
    s.call(_emit_product, spec, *arrays, Allocator.WORKSPACE, packed is not None)
    return result


def _transposed(x: View) -> View:
    return x.transposed([*range(x.rank - 2), x.rank - 1, x.rank - 2])


def _is_transposed(x: View) -> bool:
    """Whether it is a transposed view, which a product can read without a copy."""
    return not x.is_dense and (_transposed(x).is_dense or (x.strides[-2] == 1 != x.strides[-1]))


def _packed(s: Selection, b: View, is_transposed: bool, rows: Size) -> View | None:
    """A packed copy of `b`, in a loop or from its second use on, or else None.

    A matrix that is used once is better packed block by block, inside the product.
    """
    element, fixed = Type.of(b.dtype), constants((*b.shape, *b.strides, b.offset, b.buffer.size))
    if fixed is None:
        return None
    k, n = fixed[1::-1] if is_transposed else fixed[:2]
    if not gains_from_packed_b(
        s.target, element, rows if isinstance(rows, int) else None, n, k, is_transposed
    ):
        return None
    size, depth = packed_b_size(s.target, element, k, n), len(s.levels) - 1
    if b.buffer.depth < depth and s.packed_bytes + size * element.size <= _MAX_HOISTED_BYTES:
        depth, s.packed_bytes = b.buffer.depth, s.packed_bytes + size * element.size
    elif b not in s.factors:
        s.factors.add(b)
        return None

    def pack() -> View:
        packed = s.empty((size,), b.dtype)
        s.call(_emit_packing, n, k, is_transposed, b, Out(packed))
        return packed

    with s.outside_loops(depth):
        return s.memoized(("packed", b, is_transposed), pack)


def _sum_of_products(
    s: Selection, spec: tuple[Any, ...], operands: Sequence[View], shape: Sizes
) -> View:
    """As few long products as memory allows. A symbolic size is guessed to be 128."""
    sizes = ([n if isinstance(n, int) else 128 for n in x.shape] for x in operands[:2])
    term_bytes = sum(rows * columns for rows, columns in sizes) * operands[0].dtype.itemsize
    count, sums = 2 * max(_MAX_JOINED_BYTES // term_bytes, 1), None
    for start in range(0, len(operands), count):
        part = s.empty(shape, operands[0].dtype)
        s.call(
            _emit_sum,
            spec,
            Out(part, shape[-1]),
            Allocator.WORKSPACE,
            *operands[start : start + count],
        )
        earlier, sums = sums, part if sums is None else s.empty(shape, part.dtype)
        if earlier is not None:
            s.map(record(lambda e, x, y: x + y, (part.dtype,) * 2), [sums], [earlier, part])
    assert sums is not None
    return sums


def _emit_product(
    f: Builder,
    spec: tuple[Any, ...],
    a: Value,
    b: Value,
    c: Value,
    workspace: Workspace,
    is_packed: bool,
    epilogue: Epilogue | None,
) -> None:
    emit_matmul(f, MatMul(a.type.element, *spec), a, b, c, workspace, epilogue, is_packed)


def _emit_packing(f: Builder, n: int, k: int, is_transposed: bool, b: Value, packed: Value) -> None:
    emit_pack_b(f, MatMul(b.type.element, 1, n, k, transpose_b=is_transposed), b, packed)


def _emit_sum(
    f: Builder,
    spec: tuple[Any, ...],
    c: Value,
    workspace: Workspace,
    *operands: Value,
    epilogue: Epilogue | None,
) -> None:
    pairs = list(zip(operands[::2], operands[1::2]))
    emit_matmul_sum(f, MatMul(c.type.element, *spec), pairs, c, workspace, epilogue)

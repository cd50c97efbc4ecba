"""Matrix products, and what several of them can share: a packed weight, or one long sum."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfmini_worker.compiler.lowering import lowering, on_floats
from tfmini_worker.compiler.lowerings.reductions import reduce
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.epilogue import Epilogue
from tfmini_worker.compiler.native.matmul import MatMul, emit_matmul, emit_pack_b
from tfmini_worker.compiler.native.matmul_sum import emit_matmul_sum, matmul_sum_workspace_bytes
from tfmini_worker.compiler.native.reduce import LONGEST_RUN
from tfmini_worker.compiler.native.types import Type
from tfmini_worker.compiler.native.values import Value, ceil_div
from tfmini_worker.compiler.steps import Out
from tfmini_worker.compiler.tensors import Home, Tensor
from tfmini_worker.compiler.trace import Trace

_MOST_JOINED_BYTES = 32 << 20  # beyond this, copying the terms together costs too much memory
_MOST_JOINED_DEPTH = 1 << 16  # and beyond this, their one sum loses digits


class _Product(NamedTuple):
    spec: MatMul
    a: Tensor
    b: Tensor


@lowering("MatMul", accepts=on_floats)
def matmul(t: Trace, a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool) -> Tensor:
    a, transpose_a = _as_stored(a, transpose_a)
    b, transpose_b = _as_stored(b, transpose_b)
    m, k = a.shape[:-3:-1] if transpose_a else a.shape[-2:]
    n = b.shape[-2 if transpose_b else -1]
    spec = MatMul(Type.of(a.dtype), m, n, k, transpose_a, transpose_b, a.shape[:-2], b.shape[:-2])
    shape = (*spec.batch, m, n)
    if 0 in (*shape, k):
        return t.full(shape, 0, a.dtype)
    if (parts := ceil_div(spec.longest_run(t.target), LONGEST_RUN)) > 1:
        a, b = _turned(a) if transpose_a else a, _turned(b) if transpose_b else b
        return _in_parts(t, a, b, k // (2 * parts))
    c = t.empty(shape, a.dtype)
    if packed := _shared_packing(t, spec, b):
        t.call(_emit_packed, spec, a, packed, Out(c, n))
    else:
        t.call(emit_matmul, spec, a, b, Out(c, n), t.workspace(spec.workspace_bytes(t.target)))
    if not spec.batch and Home.VARIABLE not in (a.buffer.home, b.buffer.home):
        t.memo["product", c] = _Product(spec, a, b)
    return c


def _in_parts(t: Trace, a: Tensor, b: Tensor, depth: int) -> Tensor:
    """`a @ b` as the sum of a batch of products of this depth, which loses fewer digits."""
    parts, rest = divmod(a.shape[-1], depth)
    head, tail = slice(parts * depth), slice(parts * depth, None)

    def stacked(x: Tensor) -> Tensor:
        return t.reshape(x.along(-2, head), (*x.shape[:-2], parts, depth, x.shape[-1]))

    partials = matmul(t, stacked(_turned(a)), stacked(b), transpose_a=True, transpose_b=False)
    total = reduce(t, partials, [partials.rank - 3])
    if not rest:
        return total
    last = matmul(t, a.along(-1, tail), b.along(-2, tail), transpose_a=False, transpose_b=False)
    return t.map(lambda e, total, last: total + last, total, last)


@lowering("BatchMatMul", "BatchMatMulV2", accepts=on_floats)
def batch_matmul(t: Trace, x: Tensor, y: Tensor, *, adj_x: bool, adj_y: bool) -> Tensor:
    return matmul(t, x, y, transpose_a=adj_x, transpose_b=adj_y)


def join_products(t: Trace, terms: Sequence[Tensor]) -> list[Tensor]:
    """Terms with the same sum, in which matrix products of one shape have become one product."""
    groups: dict[MatMul, list[Tensor]] = {}
    joined = []
    for term in terms:
        if product := t.memo.get(("product", term)):
            groups.setdefault(product.spec, []).append(term)
        else:
            joined.append(term)
    for spec, alike in groups.items():
        affordable = _MOST_JOINED_BYTES // matmul_sum_workspace_bytes(spec, 1, t.target)
        most = max(min(affordable, _MOST_JOINED_DEPTH // spec.k), 1)
        for start in range(0, len(alike), most):
            joined.append(_sum_of_products(t, spec, alike[start : start + most]))
    return joined


def _sum_of_products(t: Trace, spec: MatMul, terms: Sequence[Tensor]) -> Tensor:
    if len(terms) == 1:
        return terms[0]
    operands = [operand for term in terms for operand in t.memo["product", term][1:]]
    c = t.empty(terms[0].shape, terms[0].dtype)
    workspace = t.workspace(matmul_sum_workspace_bytes(spec, len(terms), t.target))
    t.call(_emit_sum, spec, Out(c, spec.n), workspace, *operands)
    return c


def _turned(x: Tensor) -> Tensor:
    return x.transposed([*range(x.rank - 2), x.rank - 1, x.rank - 2])


def _as_stored(x: Tensor, transpose: bool) -> tuple[Tensor, bool]:
    """Undoes a transposed view, which the product can read without a copy."""
    turned = _turned(x)
    return (turned, not transpose) if turned.is_dense and not x.is_dense else (x, transpose)


def _shared_packing(t: Trace, spec: MatMul, b: Tensor) -> Tensor | None:
    """A packed copy of `b`, from its second use on. A single use packs best as it goes."""
    if b.buffer.home is Home.VARIABLE or not spec.gains_from_packed_b(t.target):
        return None
    key = ("packed", b, spec.transpose_b)
    if key not in t.memo:
        t.memo[key] = None
    elif t.memo[key] is None:
        t.memo[key] = t.empty((spec.packed_b_bytes(t.target),), np.uint8)
        t.call(emit_pack_b, spec, b, Out(t.memo[key]))
    packed: Tensor | None = t.memo[key]
    return packed


def _emit_packed(
    f: Builder, spec: MatMul, a: Value, packed: Value, c: Value, epilogue: Epilogue | None
) -> None:
    emit_matmul(f, spec, a, packed, c, packed, epilogue, b_is_packed=True)


def _emit_sum(
    f: Builder,
    spec: MatMul,
    c: Value,
    workspace: Value,
    *operands: Value,
    epilogue: Epilogue | None,
) -> None:
    emit_matmul_sum(f, spec, list(zip(operands[::2], operands[1::2])), c, workspace, epilogue)

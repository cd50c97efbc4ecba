"""Matrix products, and the two identities that save most in the gradients of recurrent networks."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import Tensor
from tfmini_worker.compiler.ir.sizes import (
    Size,
    Sizes,
)
from tfmini_worker.compiler.tracing.lowering import lowering, on_floats
from tfmini_worker.compiler.tracing.trace import Trace

_MOST_JOINED = 128  # terms, all of which stay in memory until their sum is made


def dot(t: Trace, a: Tensor, b: Tensor) -> Tensor:
    batch, depth = (
        t.common_shape(a.shape[:-2], b.shape[:-2]),
        t.assume_equal(a.shape[-1], b.shape[-2]),
    )
    rows, columns = a.shape[-2], b.shape[-1]
    a, b = _fitted(t, a, batch, (rows, depth)), _fitted(t, b, batch, (depth, columns))
    return t.apply(p.Dot(), [a, b], a.dtype, (*batch, rows, columns))


def _fitted(t: Trace, x: Tensor, batch: Sizes, matrix: Sizes) -> Tensor:
    """With these sizes. A transpose stays last, where a product can do without it."""
    shape = (*t.aligned_shape(x.shape[:-2], batch), *matrix)
    if x.shape != shape and (stored := _unturned(x)):
        return turned(t, t.conform(stored, (*shape[:-2], *matrix[::-1])))
    return t.conform(x, shape)


def turned(t: Trace, x: Tensor) -> Tensor:
    return t.transpose(x, _turning(x))


def _turning(x: Tensor) -> tuple[int, ...]:
    return (*range(x.rank - 2), x.rank - 1, x.rank - 2)


def _unturned(x: Tensor) -> Tensor | None:
    made = x.producer
    return made.inputs[0] if made and made.primitive == p.Transpose(_turning(x)) else None


@lowering("MatMul", accepts=on_floats, keeps_halves=True)
def matmul(t: Trace, a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool) -> Tensor:
    return dot(t, turned(t, a) if transpose_a else a, turned(t, b) if transpose_b else b)


@lowering("BatchMatMul", "BatchMatMulV2", accepts=on_floats, keeps_halves=True)
def batch_matmul(t: Trace, x: Tensor, y: Tensor, *, adj_x: bool, adj_y: bool) -> Tensor:
    return matmul(t, x, y, transpose_a=adj_x, transpose_b=adj_y)


def _factors(t: Trace, x: Tensor) -> tuple[Tensor, ...]:
    """Of a product of two matrices that was made in this block, or else nothing."""
    made = x.producer
    is_plain = made and isinstance(made.primitive, p.Dot) and x.rank == len(made.inputs) == 2
    return made.inputs if made and is_plain and t.home(x).depth == t.here.depth else ()


@contextmanager
def _in_place_of(t: Trace, product: Tensor) -> Iterator[None]:
    """Charges what is made inside to the node of `product`, where a profile's reader expects it."""
    assert product.producer
    own, t.node = t.node, product.producer.node
    try:
        yield
    finally:
        t.node = own


def _joined(t: Trace, products: Sequence[Tensor]) -> Tensor:
    first, factors = products[0], [x for each in products for x in _factors(t, each)]
    with _in_place_of(t, first):
        return t.apply(p.Dot(), factors, first.dtype, first.shape)


def join_products(t: Trace, terms: Sequence[Tensor]) -> list[Tensor]:
    """Terms with the same sum, in which the products of one shape have become one."""
    groups: dict[Hashable, list[Tensor]] = {}
    for index, term in enumerate(terms):
        form = tuple((x.shape, _unturned(x) is None) for x in _factors(t, term))
        groups.setdefault(form or index, []).append(term)
    batches = (
        alike[start : start + _MOST_JOINED]
        for alike in groups.values()
        for start in range(0, len(alike), _MOST_JOINED)
    )
    return [_joined(t, batch) if batch[1:] else batch[0] for batch in batches]


def columns_of(t: Trace, x: Tensor, start: Size, count: Size) -> Tensor:
    """Some columns of a matrix.

    The gradient of `concat([input, state]) @ w` is cut up so. Where each part is a product of its
    own, one that nothing needs is never computed.
    """
    factors = _factors(t, x)
    if not factors or (stored := _unturned(factors[1])) is None:
        return t.part(x, 1, start, count)
    with _in_place_of(t, x):
        return dot(t, factors[0], turned(t, t.part(stored, 0, start, count)))

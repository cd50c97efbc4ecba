"""Matrix products, and the two identities that save most in the gradients of recurrent networks."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import IrTensor
from tfmini_worker.compiler.ir.sizes import Size, Sizes
from tfmini_worker.compiler.tracing.lowering import lowering, on_floats
from tfmini_worker.compiler.tracing.trace import Tracer

_MAX_JOINED = 128  # terms, all of which stay in memory until their sum is made


def dot(t: Tracer, a: IrTensor, b: IrTensor) -> IrTensor:
    batch, depth = (
        t.common_shape(a.shape[:-2], b.shape[:-2]),
        t.assume_equal(a.shape[-1], b.shape[-2]),
    )
    rows, columns = a.shape[-2], b.shape[-1]
    a, b = _fitted(t, a, batch, (rows, depth)), _fitted(t, b, batch, (depth, columns))
    return t.apply(p.Dot(), [a, b], a.dtype, (*batch, rows, columns))


def _fitted(t: Tracer, x: IrTensor, batch: Sizes, matrix: Sizes) -> IrTensor:
    """With these sizes. A transpose stays last, where a product can do without it."""
    shape = (*t.aligned_shape(x.shape[:-2], batch), *matrix)
    if x.shape != shape and (stored := _untransposed(x)):
        return transposed(t, t.conform(stored, (*shape[:-2], *matrix[::-1])))
    return t.conform(x, shape)


def transposed(t: Tracer, x: IrTensor) -> IrTensor:
    return t.transpose(x, _swapped_axes(x))


def _swapped_axes(x: IrTensor) -> tuple[int, ...]:
    return (*range(x.rank - 2), x.rank - 1, x.rank - 2)


def _untransposed(x: IrTensor) -> IrTensor | None:
    made = x.producer
    return made.inputs[0] if made and made.primitive == p.Transpose(_swapped_axes(x)) else None


@lowering("MatMul", accepts=on_floats, keeps_halves=True)
def matmul(
    t: Tracer, a: IrTensor, b: IrTensor, *, transpose_a: bool, transpose_b: bool
) -> IrTensor:
    return dot(t, transposed(t, a) if transpose_a else a, transposed(t, b) if transpose_b else b)


@lowering("BatchMatMul", "BatchMatMulV2", accepts=on_floats, keeps_halves=True)
def batch_matmul(t: Tracer, x: IrTensor, y: IrTensor, *, adj_x: bool, adj_y: bool) -> IrTensor:
    return matmul(t, x, y, transpose_a=adj_x, transpose_b=adj_y)


def _factors(t: Tracer, x: IrTensor) -> tuple[IrTensor, ...]:
    """The operands of `x` if it is a plain matrix product made in this block, or else nothing."""
    made = x.producer
    is_plain = made and isinstance(made.primitive, p.Dot) and x.rank == len(made.inputs) == 2
    return made.inputs if made and is_plain and t.scope_of(x).depth == t.here.depth else ()


@contextmanager
def _in_place_of(t: Tracer, product: IrTensor) -> Iterator[None]:
    """Charges what is made inside to the node of `product`, where a profile's reader expects it."""
    assert product.producer
    own, t.node = t.node, product.producer.node
    try:
        yield
    finally:
        t.node = own


def _joined(t: Tracer, products: Sequence[IrTensor]) -> IrTensor:
    first, factors = products[0], [x for each in products for x in _factors(t, each)]
    with _in_place_of(t, first):
        return t.apply(p.Dot(), factors, first.dtype, first.shape)


def join_products(t: Tracer, terms: Sequence[IrTensor]) -> list[IrTensor]:
    """Terms with the same sum, in which the products of one shape have become one."""
    groups: dict[Hashable, list[IrTensor]] = {}
    for index, term in enumerate(terms):
        form = tuple((x.shape, _untransposed(x) is None) for x in _factors(t, term))
        groups.setdefault(form or index, []).append(term)
    batches = (
        alike[start : start + _MAX_JOINED]
        for alike in groups.values()
        for start in range(0, len(alike), _MAX_JOINED)
    )
    return [_joined(t, batch) if batch[1:] else batch[0] for batch in batches]


def columns_of(t: Tracer, x: IrTensor, start: Size, count: Size) -> IrTensor:
    """Some columns of a matrix.

    The gradient of `concat([input, state]) @ w` is a product that is split by columns. Computing
    each part as a product of its own lets pruning drop a part that nothing needs.
    """
    factors = _factors(t, x)
    if not factors or (stored := _untransposed(factors[1])) is None:
        return t.part(x, 1, start, count)
    with _in_place_of(t, x):
        return dot(t, factors[0], transposed(t, t.part(stored, 0, start, count)))

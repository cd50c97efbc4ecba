"""Lowers the rows of the elementwise table, each to one map."""

from __future__ import annotations

from collections.abc import Callable

from tfmini_core.ir import Node
from tfmini_worker.compiler.lanes import LaneEmitter
from tfmini_worker.compiler.lowering import lowering
from tfmini_worker.compiler.lowerings.products import join_products
from tfmini_worker.compiler.tensors import Tensor
from tfmini_worker.compiler.trace import Trace
from tfmini_worker.kernels.elementwise import ELEMENTWISE
from tfmini_worker.lanes import Emitter, Lanes
from tfmini_worker.summation import RUN

_POWERS: dict[float, Callable[[Emitter, Lanes], Lanes]] = {
    0: lambda e, x: e.like(x, 1),
    1: lambda e, x: x,
    2: lambda e, x: x * x,
    3: lambda e, x: x * x * x,
    -1: lambda e, x: 1 / x,
}


def _has_jit_form(node: Node) -> bool:
    kinds = ELEMENTWISE[node.op].kinds
    return all(dtype.numpy.kind in kinds for dtype in node.schema.input_dtypes(node.attrs))


@lowering(
    *(op for op, row in ELEMENTWISE.items() if row.jit and op not in ("AddN", "Pow")),
    accepts=_has_jit_form,
    any_rows=True,
)
def elementwise(t: Trace, *inputs: Tensor, node: Node) -> Tensor:
    row = ELEMENTWISE[node.op]
    assert row.jit is not None
    if row.align is not None:
        inputs = tuple(map(t.reshape, inputs, row.align([x.shape for x in inputs], node.attrs)))
    code = row.jit.__code__
    wanted = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    dtype = node.dtypes[0]
    can_fail = row.can_fail and dtype.is_integer
    if can_fail and (divisor := inputs[1].known) is not None and divisor.all():
        return t.map(_unchecked, *inputs, form=row.jit)
    return t.map(
        row.jit,
        *inputs,
        dtype=dtype.numpy,
        can_fail=can_fail,
        **{name: node.attrs[name] for name in wanted},
    )


def _unchecked(e: LaneEmitter, *inputs: Lanes, form: Callable[..., Lanes]) -> Lanes:
    """For a division that cannot fail, and so may follow a change to a variable."""
    return form(e.trusting(), *inputs)


@lowering("Pow", accepts=_has_jit_form, any_rows=True)
def power(t: Trace, x: Tensor, y: Tensor, *, node: Node) -> Tensor:
    exponent = y.known if y.rank == 0 else None
    if exponent is not None and exponent.item() in _POWERS:
        return t.map(_POWERS[exponent.item()], x)
    return elementwise(t, x, y, node=node)


@lowering("AddN", any_rows=True)
def add_n(t: Trace, inputs: list[Tensor]) -> Tensor:
    """In pairs, so that each term can be added by the loop that makes it."""
    terms = join_products(t, inputs)
    if len(terms) > RUN:  # then a sum of sums, which loses fewer digits
        terms = [add_n(t, terms[start : start + RUN]) for start in range(0, len(terms), RUN)]
    total, *rest = terms
    for term in rest:
        total = t.map(lambda e, x, y: x + y, total, term)
    return total

"""Sums of products over named axes: `einsum` and `tensordot`."""

import math
import numbers
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfmini.framework.build import TensorLike, build_op, convert_together, op_scope
from tfmini.framework.gradient_rules import gradient
from tfmini.framework.static_value import get_static_value
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.dense import array, shaping
from tfmini.ops.dense.broadcasting import unbroadcast
from tfmini.ops.dense.complex_numbers import conj
from tfmini.ops.dense.products import matmul
from tfmini_core import shapes
from tfmini_core.ops.einsum import ELLIPSIS, labels_of, parse_equation

__all__ = ["einsum", "tensordot"]


def einsum(
    equation: str, *inputs: TensorLike, name: str | None = None, optimize: Any = None
) -> Tensor:
    """Einstein summation, as in `einsum("bij,bjk->bik", a, b)`.

    More than two inputs are contracted from left to right; `optimize` is a hint that is not used.
    """
    terms, output = parse_equation(equation, len(inputs))
    with op_scope(name, "einsum", inputs):
        tensors = convert_together(**{f"inputs_{index}": x for index, x in enumerate(inputs)})
        term, result = terms[0], tensors[0]
        for index in range(1, len(terms) - 1):
            both, needed = term + terms[index], "".join([*terms[index + 1 :], output])
            kept = "".join(label for label in dict.fromkeys(labels_of(both)) if label in needed)
            kept = ELLIPSIS + kept if ELLIPSIS in both else kept
            term, result = kept, _contract([term, terms[index]], kept, [result, tensors[index]])
        if len(terms) == 1:
            return _contract([term], output, [result])
        return _contract([term, terms[-1]], output, [result, tensors[-1]])


def _contract(terms: Sequence[str], output: str, tensors: Sequence[Tensor]) -> Tensor:
    return build_op("Einsum", list(tensors), equation=f"{','.join(terms)}->{output}")


@gradient("Einsum")
def _einsum_grad(op: Operation, g: Tensor) -> list[Tensor]:
    terms, output = parse_equation(op.attrs["equation"], len(op.inputs))
    operands = list(zip(terms, op.inputs))
    return [
        _operand_grad(term, x, [(output, g), *((t, conj(y)) for t, y in others)])
        for index, (term, x) in enumerate(operands)
        for others in [operands[:index] + operands[index + 1 :]]
    ]


def _operand_grad(term: str, x: Tensor, factors: list[tuple[str, Tensor]]) -> Tensor:
    """Contracts the incoming gradient with the other input, onto the axes of `x`."""
    terms, tensors = [term for term, _ in factors], [tensor for _, tensor in factors]
    labels, batched = labels_of(term), ELLIPSIS in "".join(terms)
    before, _, after = term.partition(ELLIPSIS)
    for label in dict.fromkeys(labels):
        if label not in "".join(terms):  # it was summed away, so the gradient is flat along it
            axis = before.index(label) if label in before else after.index(label) - len(after)
            terms.append(label)
            tensors.append(array.ones([array.shape(x)[axis]], x.dtype.base_dtype))
    if not batched:
        return einsum(f"{','.join(terms)}->{labels}", *tensors)
    if not (before and ELLIPSIS in term):
        wide = einsum(f"{','.join(terms)}->{ELLIPSIS}{labels}", *tensors)
        return unbroadcast(wide, x, [x, wide])
    # `unbroadcast` aligns shapes from the right, so the batch axes are moved to the front.
    letters = string.ascii_letters[: len(labels)]
    in_place, in_front = f"{letters[: len(before)]}...{letters[len(before) :]}", f"...{letters}"
    moved = einsum(f"{in_place}->{in_front}", x)
    return einsum(f"{in_front}->{in_place}", _operand_grad(f"...{labels}", moved, factors))


def tensordot(a: TensorLike, b: TensorLike, axes: Any, name: str | None = None) -> Tensor:
    """Sums products over a pair of lists of axes, or over a's last and b's first `axes`."""
    with op_scope(name, "Tensordot", [a, b]) as scope:
        a, b = convert_together(a=a, b=b)
        if a.static_shape is None or b.static_shape is None:
            raise ValueError("tensordot needs inputs of known rank; give them one with set_shape")
        a_axes, b_axes = _summed_axes(axes, len(a.static_shape), len(b.static_shape))
        for a_axis, b_axis in zip(a_axes, b_axes):
            shapes.merge_dim(a.static_shape[a_axis], b.static_shape[b_axis], "the summed sizes")
        a_free = [axis for axis in range(len(a.static_shape)) if axis not in a_axes]
        b_free = [axis for axis in range(len(b.static_shape)) if axis not in b_axes]
        product = matmul(_as_matrix(a, a_free, a_axes), _as_matrix(b, b_axes, b_free))
        sizes = [*_sizes(a, a_free), *_sizes(b, b_free)]
        return array.reshape(product, sizes or np.zeros(0, np.int32), scope)


def _summed_axes(axes: Any, a_rank: int, b_rank: int) -> tuple[list[int], list[int]]:
    axes = get_static_value(axes)
    if axes is None:
        raise ValueError("tensordot needs its axes while the graph is built; pass plain integers")
    if isinstance(axes, numbers.Integral):
        count = int(axes)
        if not 0 <= count <= min(a_rank, b_rank):
            raise ValueError(f"axes must be in [0, {min(a_rank, b_rank)}], but is {count}")
        return list(range(a_rank - count, a_rank)), list(range(count))
    if len(axes) != 2 or np.size(axes[0]) != np.size(axes[1]):
        raise ValueError(f"axes must be an integer or two lists of one length, but is {axes!r}")
    a_axes, b_axes = (
        [shapes.normalize_axis(int(axis), rank) for axis in np.ravel(side)]
        for side, rank in zip(axes, (a_rank, b_rank))
    )
    return a_axes, b_axes


def _sizes(x: Tensor, axes: list[int]) -> list[TensorLike]:
    return [shaping.dimension(x, axis) for axis in axes]


def _as_matrix(x: Tensor, row_axes: list[int], column_axes: list[int]) -> Tensor:
    sizes = [_count(_sizes(x, axes)) for axes in (row_axes, column_axes)]
    order = row_axes + column_axes
    return array.reshape(x if order == sorted(order) else array.transpose(x, order), sizes)


def _count(sizes: list[TensorLike]) -> TensorLike:
    return math.prod(sizes[1:], start=sizes[0]) if sizes else 1

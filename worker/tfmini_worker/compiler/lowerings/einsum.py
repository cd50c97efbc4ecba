"""Lowers Einstein summation to views, sums and one batched matrix product."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tfmini_core.ops.einsum import axis_labels, parse_equation
from tfmini_worker.compiler.lowering import lowering, on_floats
from tfmini_worker.compiler.lowerings.products import matmul
from tfmini_worker.compiler.lowerings.reductions import reduce
from tfmini_worker.compiler.tensors import Sizes, Tensor
from tfmini_worker.compiler.trace import Refusal, Trace


class _Labelled(NamedTuple):
    tensor: Tensor
    labels: list[str]

    def sizes(self, labels: Sequence[str]) -> list[int]:
        return [self.tensor.shape[self.labels.index(label)] for label in labels]

    def ordered(self, labels: Sequence[str]) -> Tensor:
        return self.tensor.transposed([self.labels.index(label) for label in labels])


@lowering("Einsum", accepts=on_floats)
def einsum(t: Trace, inputs: list[Tensor], *, equation: str, out: Sizes) -> Tensor:
    terms, output = parse_equation(equation, len(inputs))
    wanted = _labels(output, len(out))
    operands = [_Labelled(x, _labels(term, x.rank)) for x, term in zip(inputs, terms)]
    if len(operands) == 1:
        return _summed(t, operands[0], wanted).ordered(wanted)
    a, b = operands
    a, b = _summed(t, a, wanted + b.labels), _summed(t, b, wanted + a.labels)
    batch = [label for label in wanted if label in a.labels and label in b.labels]
    inner = [label for label in a.labels if label not in wanted]
    rows, columns = ([each for each in x.labels if each not in batch + inner] for x in (a, b))
    product = matmul(
        t,
        _matrices(t, a, batch, rows, inner),
        _matrices(t, b, batch, inner, columns),
        transpose_a=False,
        transpose_b=False,
    )
    shape = (*product.shape[:-2], *a.sizes(rows), *b.sizes(columns))
    return _Labelled(t.reshape(product, shape), batch + rows + columns).ordered(wanted)


def _labels(term: str, rank: int) -> list[str]:
    labels = axis_labels(term, rank)
    if len(set(labels)) < len(labels):
        raise Refusal("a label is repeated within one term")
    return labels


def _summed(t: Trace, x: _Labelled, needed: Collection[str]) -> _Labelled:
    axes = [axis for axis, label in enumerate(x.labels) if label not in needed]
    kept = [label for label in x.labels if label in needed]
    return _Labelled(reduce(t, x.tensor, axes), kept) if axes else x


def _matrices(
    t: Trace, x: _Labelled, batch: list[str], down: list[str], across: list[str]
) -> Tensor:
    shape = (*x.sizes(batch), math.prod(x.sizes(down)), math.prod(x.sizes(across)))
    return t.reshape(x.ordered(batch + down + across), shape)

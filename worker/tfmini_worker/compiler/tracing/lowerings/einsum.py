"""Lowers Einstein summation to transposes, sums and one batched matrix product."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tfmini_core.ops.einsum import axis_labels, labels_of, parse_equation
from tfmini_worker.compiler.ir.program import IrTensor
from tfmini_worker.compiler.ir.sizes import Size, product
from tfmini_worker.compiler.tracing.lowering import lowering, on_floats
from tfmini_worker.compiler.tracing.lowerings.products import dot
from tfmini_worker.compiler.tracing.lowerings.reductions import reduce
from tfmini_worker.compiler.tracing.scopes import Unsupported
from tfmini_worker.compiler.tracing.trace import Tracer


class _LabelledTensor(NamedTuple):
    tensor: IrTensor
    labels: list[str]

    def sizes(self, labels: Sequence[str]) -> list[Size]:
        return [self.tensor.shape[self.labels.index(label)] for label in labels]

    def ordered(self, t: Tracer, labels: Sequence[str]) -> IrTensor:
        return t.transpose(self.tensor, [self.labels.index(label) for label in labels])


@lowering("Einsum", accepts=on_floats)
def einsum(t: Tracer, inputs: list[IrTensor], *, equation: str) -> IrTensor:
    terms, output = parse_equation(equation, len(inputs))
    batch_rank = max(x.rank - len(labels_of(term)) for x, term in zip(inputs, terms))
    wanted = _labels(output, len(labels_of(output)) + batch_rank)
    operands = [_LabelledTensor(x, _labels(term, x.rank)) for x, term in zip(inputs, terms)]
    if len(operands) == 1:
        return _summed(t, operands[0], wanted).ordered(t, wanted)
    a, b = operands
    named = [label for label in a.labels if label.isalpha() and label in b.labels]
    t.assume_same(a.sizes(named), b.sizes(named))  # only the axes of an ellipsis broadcast
    a, b = _summed(t, a, wanted + b.labels), _summed(t, b, wanted + a.labels)
    batch = [label for label in wanted if label in a.labels and label in b.labels]
    inner = [label for label in a.labels if label not in wanted]
    rows, columns = ([each for each in x.labels if each not in batch + inner] for x in (a, b))
    result = dot(t, _matrices(t, a, batch, rows, inner), _matrices(t, b, batch, inner, columns))
    shape = (*result.shape[:-2], *a.sizes(rows), *b.sizes(columns))
    return _LabelledTensor(t.reshape(result, shape), batch + rows + columns).ordered(t, wanted)


def _labels(term: str, rank: int) -> list[str]:
    labels = axis_labels(term, rank)
    if len(set(labels)) < len(labels):
        raise Unsupported("a label is repeated within one term")
    return labels


def _summed(t: Tracer, x: _LabelledTensor, needed: Collection[str]) -> _LabelledTensor:
    axes = [axis for axis, label in enumerate(x.labels) if label not in needed]
    return _LabelledTensor(
        reduce(t, x.tensor, axes), [label for label in x.labels if label in needed]
    )


def _matrices(
    t: Tracer, x: _LabelledTensor, batch: list[str], down: list[str], across: list[str]
) -> IrTensor:
    shape = (*x.sizes(batch), product(x.sizes(down)), product(x.sizes(across)))
    return t.reshape(x.ordered(t, batch + down + across), shape)

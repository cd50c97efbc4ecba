"""Einstein summation, as diagonals, sums and one batched matrix product."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.ops.einsum import axis_labels, parse_equation
from tfmini_worker.numerics import blas
from tfmini_worker.numerics.summation import total, widened
from tfmini_worker.registry import kernel
from tfmini_worker.state.environment import Environment


class _LabelledArray(NamedTuple):
    array: Array
    labels: list[str]  # all different

    def sizes(self, labels: Sequence[str]) -> list[int]:
        return [self.array.shape[self.labels.index(label)] for label in labels]

    def ordered(self, labels: Sequence[str]) -> Array:
        return self.array.transpose([self.labels.index(label) for label in labels])


@kernel("Einsum")
def einsum(inputs: list[Array], *, equation: str, env: Environment) -> Array:
    terms, output = parse_equation(equation, len(inputs))
    operands = [_diagonal(widened(x), axis_labels(term, x.ndim)) for x, term in zip(inputs, terms)]
    batch_rank = max(sum(map(str.isdecimal, x.labels)) for x in operands)
    wanted = axis_labels(output, batch_rank + sum(map(str.isalpha, output)))
    distinct = list(dict.fromkeys(wanted))
    x, *others = operands
    while others:
        y, *others = others
        needed = distinct + [label for other in others for label in other.labels]
        x, y = _summed(x, needed + y.labels), _summed(y, needed + x.labels)
        x = _product(x, y, needed, env.options.intra_op_threads)
    x = _summed(x, distinct)
    if distinct == wanted:
        return np.asarray(x.ordered(wanted), inputs[0].dtype)
    result = np.zeros(x.sizes(wanted), inputs[0].dtype)
    _diagonal(result, wanted).array[...] = x.ordered(distinct)
    return result


def _diagonal(x: Array, labels: list[str]) -> _LabelledArray:
    """A view with one axis for each label."""
    distinct = list(dict.fromkeys(labels))
    if distinct != labels:
        x = np.einsum(x, list(map(distinct.index, labels)), list(range(len(distinct))))
    return _LabelledArray(x, distinct)


def _summed(x: _LabelledArray, needed: Collection[str]) -> _LabelledArray:
    axes = tuple(axis for axis, label in enumerate(x.labels) if label not in needed)
    kept = [label for label in x.labels if label in needed]
    return _LabelledArray(total(x.array, axes).squeeze(axes), kept) if axes else x


def _product(
    a: _LabelledArray, b: _LabelledArray, needed: Collection[str], threads: int
) -> _LabelledArray:
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label not in needed]
    rows, columns = ([each for each in x.labels if each not in batch + inner] for x in (a, b))
    left, right = _matrices(a, batch, rows, inner), _matrices(b, batch, inner, columns)
    product = left * right if left.shape[-1] == 1 else blas.product(left, right, threads)
    shape = (*product.shape[:-2], *a.sizes(rows), *b.sizes(columns))
    return _LabelledArray(product.reshape(shape), batch + rows + columns)


def _matrices(x: _LabelledArray, batch: list[str], down: list[str], across: list[str]) -> Array:
    shape = (*x.sizes(batch), math.prod(x.sizes(down)), math.prod(x.sizes(across)))
    return x.ordered(batch + down + across).reshape(shape)

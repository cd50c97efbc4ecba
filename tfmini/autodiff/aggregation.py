"""Making zero gradients, and adding up the gradients that a tensor gets from its consumers."""

import functools
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from tfmini.framework.build import build_op, constant, convert_to_tensor
from tfmini.framework.indexed_slices import IndexedSlices
from tfmini.framework.tensor import Tensor
from tfmini.ops.dense.broadcasting import shape_of
from tfmini_core import dtypes

Gradient: TypeAlias = Tensor | IndexedSlices


def is_differentiable(tensor: Tensor) -> bool:
    return tensor.dtype.is_floating or tensor.dtype.is_complex


def filled_like(tensor: Tensor, value: int, name: str = "zeros") -> Tensor:
    """Uses only the shape of `tensor`, so a loop need not save its value."""
    scalar = np.array(value, tensor.dtype.numpy)
    if tensor.static_shape == ():
        return constant(scalar, name=name)
    filled = build_op("Fill", shape_of(tensor), scalar, name=name)
    filled.set_shape(tensor.shape)
    return filled


def aggregate(terms: Sequence[Gradient], pairwise: bool = False) -> Gradient:
    """The sum, which is sparse if all the terms are."""
    if len(terms) == 1:
        return terms[0]
    sparse = [term for term in terms if isinstance(term, IndexedSlices)]
    if len(sparse) == len(terms):
        return _concatenated(sparse)
    dense = [convert_to_tensor(term) for term in terms]
    if pairwise:
        return functools.reduce(lambda x, y: build_op("AddN", [x, y]), dense)
    by_device: dict[str, list[Tensor]] = {}
    for term in dense:
        by_device.setdefault(term.device, []).append(term)
    if len(by_device) > 1:  # add on each device first, so that one tensor leaves each
        dense = [_add_on_device(group) for _, group in sorted(by_device.items())]
    return build_op("AddN", dense)


def _add_on_device(terms: list[Tensor]) -> Tensor:
    with terms[0].graph.colocate_with(terms[0], ignore_existing=True):
        return terms[0] if len(terms) == 1 else build_op("AddN", terms)


def _concatenated(terms: list[IndexedSlices]) -> IndexedSlices:
    indices = [term.indices for term in terms]
    if len({each.dtype.base_dtype for each in indices}) > 1:
        indices = [build_op("Cast", each, DstT=dtypes.int64) for each in indices]
    return IndexedSlices(
        build_op("ConcatV2", [term.values for term in terms], 0, name="concat"),
        build_op("ConcatV2", indices, 0, name="concat"),
        next((term.dense_shape for term in terms if term.dense_shape is not None), None),
    )

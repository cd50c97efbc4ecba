"""Kernels that join tensors, and that cut them into regular pieces. The pieces are views."""

import itertools
from typing import Any

import numpy as np

from tfmini_core import shapes
from tfmini_core.dtypes import Array
from tfmini_core.graph.ir import Node
from tfmini_core.ops import array_slicing as rules
from tfmini_core.ops.array_shaping import checked_sizes
from tfmini_worker.kernels.indexing import block, integers, known, zeros
from tfmini_worker.registry import kernel


@kernel("ConcatV2")
def concat(values: list[Array], axis: Array) -> Array:
    try:
        return np.concatenate(values, axis.item())
    except ValueError:
        rules.concatenated([x.shape for x in values], axis.item())  # says what is wrong
        raise


@kernel("ConcatOffset")
def concat_offset(axis: Array, parts: list[Array]) -> list[Array]:
    rules.concatenated([integers(part) for part in parts], axis.item())
    offsets = np.zeros((len(parts), len(parts[0])), parts[0].dtype)
    offsets[1:, axis] = np.cumsum([part[axis] for part in parts[:-1]])
    return list(offsets)


@kernel("Split")
def split(axis: Array, value: Array, *, num_split: int) -> list[Array]:
    along = shapes.normalize_axis(axis.item(), value.ndim)
    return _cut(value, along, rules.even_sizes(value.shape[along], num_split))


@kernel("SplitV")
def split_v(value: Array, sizes: Array, axis: Array) -> list[Array]:
    along = shapes.normalize_axis(axis.item(), value.ndim)
    return _cut(value, along, rules.given_sizes(value.shape[along], integers(sizes)))


def _cut(value: Array, axis: int, sizes: shapes.Dims) -> list[Array]:
    edges = itertools.accumulate(known(sizes), initial=0)
    before = (slice(None),) * axis
    return [value[(*before, slice(*pair))] for pair in itertools.pairwise(edges)]


@kernel("Pack")
def pack(values: list[Array], *, axis: int) -> Array:
    return np.stack(values, axis)


@kernel("Unpack")
def unpack(value: Array, *, axis: int, num: int) -> list[Array]:
    rows = np.moveaxis(value, axis, 0)
    return [rows[index, ...] for index in range(num)]


@kernel("Slice")
def slice_(x: Array, begin: Array, size: Array) -> Array:
    starts = integers(begin)
    sizes = known(rules.sliced(x.shape, starts, integers(size)))
    return block(x, starts, sizes)


@kernel("StridedSlice")
def strided_slice(x: Array, begin: Array, end: Array, strides: Array, *, node: Node) -> Array:
    key = rules.strided_key(node.attrs, integers(begin), integers(end), integers(strides))
    return _view(x, key)


@kernel("StridedSliceGrad")
def strided_slice_grad(
    shape: Array, begin: Array, end: Array, strides: Array, dy: Array, *, node: Node
) -> Array:
    key = rules.strided_key(node.attrs, integers(begin), integers(end), integers(strides))
    result = zeros(known(checked_sizes(integers(shape))), dy.dtype)
    window = _view(result, key)
    shapes.merge(window.shape, dy.shape, "the shapes of the slice and its gradient")
    window[...] = dy
    return result


def _view(x: Array, key: tuple[Any, ...]) -> Array:
    try:
        view: Array = x[key]
    except IndexError:
        rules.strided(x.shape, key)  # says what is wrong
        raise
    return view

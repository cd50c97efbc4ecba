"""Reductions along any axes, running totals, and the positions of extremes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import DTypeLike

from tfmini_core import shapes
from tfmini_core.dtypes import Array, DType, as_dtype
from tfmini_core.ir import Node
from tfmini_core.ops.reductions import reduced_axes
from tfmini_worker.compiler.lowering import lowering, on_floats
from tfmini_worker.compiler.native.reduce import (
    Axes,
    Kind,
    emit_position,
    emit_reduce,
    emit_scan,
    identity,
)
from tfmini_worker.compiler.native.types import Type
from tfmini_worker.compiler.steps import Out
from tfmini_worker.compiler.tensors import Tensor
from tfmini_worker.compiler.trace import Refusal, Trace
from tfmini_worker.lanes import Emitter, Lanes
from tfmini_worker.summation import RUN

_KINDS: dict[str, Kind] = {
    "Sum": "sum",
    "Prod": "product",
    "Max": "max",
    "Min": "min",
    "All": "all",
    "Any": "any",
    "ArgMax": "max",
    "ArgMin": "min",
    "Cumsum": "sum",
    "Cumprod": "product",
}


def reduce(
    t: Trace, x: Tensor, axes: Collection[int], kind: Kind = "sum", keep_dims: bool = False
) -> Tensor:
    """Reduces `x` along `axes`, which count from the front."""
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    shape = kept if keep_dims else [size for axis, size in enumerate(kept) if axis not in axes]
    if not x.size:
        return t.full(shape, identity(kind, Type.of(x.dtype)), x.dtype)
    if kind == "product" and x.dtype == np.float32 and x.size > RUN * math.prod(shape):
        # The error of each multiplication counts in full, in whatever order they are made.
        return cast(t, reduce(t, cast(t, x, np.float64), axes, kind, keep_dims), x.dtype)
    # A transposed view is reduced as it is stored.
    order = sorted(range(x.rank), key=lambda axis: -x.strides[axis])
    if x.is_dense or not x.transposed(order).is_dense:
        order = list(range(x.rank))
    x = x.transposed(order)
    long_axes = [(axis in axes, size) for axis, size in zip(order, x.shape) if size > 1]
    groups = [
        (is_reduced, math.prod(size for _, size in alike))
        for is_reduced, alike in itertools.groupby(long_axes, lambda each: each[0])
    ]
    sizes = [size for _, size in groups]
    reduced = [index for index, (is_reduced, _) in enumerate(groups) if is_reduced]
    for index in sorted(reduced, key=lambda index: -sizes[index]):
        while sizes[index] > 1:
            around = _around(sizes, index)
            sizes[index] = around.slices.parts
            source, x = x, t.empty(sizes, x.dtype)
            t.call(emit_reduce, kind, around, source, Out(x, around.result_columns))
    stored = t.reshape(x, [kept[axis] for axis in order])
    return t.reshape(stored.transposed(np.argsort(order).tolist()), shape)


def mean(t: Trace, x: Tensor, axes: Collection[int], keep_dims: bool = False) -> Tensor:
    """The mean of floats."""
    count = t.constant(math.prod(x.shape[axis] for axis in axes), x.dtype)
    return t.map(_quotient, reduce(t, x, axes, "sum", keep_dims), count)


def cast(t: Trace, x: Tensor, dtype: DTypeLike) -> Tensor:
    return t.map(lambda e, x, *, to: e.cast(x, to), x, dtype=dtype, to=as_dtype(dtype))


def square(e: Emitter, x: Lanes) -> Lanes:
    return x * x


def _quotient(e: Emitter, x: Lanes, y: Lanes) -> Lanes:
    return x / y


def _around(shape: Sequence[int], axis: int) -> Axes:
    return Axes(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))


def _axes(indices: Array, x: Tensor) -> tuple[int, ...]:
    axes = reduced_axes(indices.flat, x.rank)
    if len(axes) != indices.size:
        raise Refusal("an axis is named twice")
    return axes


def _one_axis(axis: Array, x: Tensor) -> int:
    if axis.ndim or not x.size:
        raise Refusal("the axis is not a scalar, or the input is empty")
    return shapes.normalize_axis(axis.item(), x.rank)


@lowering("Sum", "Prod", "Max", "Min", "All", "Any", static=[1])
def reduction(t: Trace, x: Tensor, indices: Array, *, keep_dims: bool, node: Node) -> Tensor:
    return reduce(t, x, _axes(indices, x), _KINDS[node.op], keep_dims)


@lowering("Mean", static=[1], accepts=on_floats)
def mean_of(t: Trace, x: Tensor, indices: Array, *, keep_dims: bool) -> Tensor:
    return mean(t, x, _axes(indices, x), keep_dims)


@lowering("EuclideanNorm", static=[1], accepts=on_floats)
def euclidean_norm(t: Trace, x: Tensor, indices: Array, *, keep_dims: bool) -> Tensor:
    total = reduce(t, t.map(square, x), _axes(indices, x), "sum", keep_dims)
    return t.map(lambda e, total: e.call("sqrt", total), total)


@lowering("L2Loss")
def l2_loss(t: Trace, x: Tensor) -> Tensor:
    return t.map(lambda e, total: total / 2, reduce(t, t.map(square, x), range(x.rank)))


@lowering("BiasAddGrad")
def bias_add_gradient(t: Trace, gradient: Tensor, *, data_format: str) -> Tensor:
    channel = 1 if data_format == "NCHW" else gradient.rank - 1
    return reduce(t, gradient, [axis for axis in range(gradient.rank) if axis != channel])


@lowering("ArgMax", "ArgMin", static=[1])
def position(t: Trace, x: Tensor, dimension: Array, *, output_type: DType, node: Node) -> Tensor:
    axis = _one_axis(dimension, x)
    if x.shape[axis] >= 1 << 31:
        raise Refusal("the axis is too long")
    result = t.empty(x.shape[:axis] + x.shape[axis + 1 :], output_type.numpy)
    t.call(emit_position, _KINDS[node.op], _around(x.shape, axis), x, Out(result))
    return result


@lowering("Cumsum", "Cumprod", static=[1])
def scan(t: Trace, x: Tensor, axis: Array, *, exclusive: bool, reverse: bool, node: Node) -> Tensor:
    around, result = _around(x.shape, _one_axis(axis, x)), t.empty(x.shape, x.dtype)
    t.call(emit_scan, _KINDS[node.op], around, exclusive, reverse, x, Out(result))
    return result

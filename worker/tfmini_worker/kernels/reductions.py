"""Reductions and running totals. They keep their input's dtype, so integers wrap."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tfmini_core import shapes
from tfmini_core.dtypes import Array, DType
from tfmini_core.errors import InvalidArgumentError
from tfmini_core.ops.reductions import reduced_axes
from tfmini_worker.registry import kernel

Axes: TypeAlias = tuple[int, ...]
Reducer: TypeAlias = Callable[[Array, Axes], Any]  # leaves each reduced axis with size 1


def _reduction(op_type: str) -> Callable[[Reducer], Reducer]:
    def register(reduce: Reducer) -> Reducer:
        @kernel(op_type)
        def run(x: Array, indices: Array, *, keep_dims: bool) -> Array:
            axes = reduced_axes(indices.flat, x.ndim)
            if len(axes) != indices.size:
                raise InvalidArgumentError.of(
                    f"the axes {indices.tolist()} name one dimension twice", "list each axis once"
                )
            result = np.asarray(reduce(x, axes), x.dtype)
            return result if keep_dims else result.squeeze(axes)

        return reduce

    return register


def _accumulator(x: Array) -> np.dtype[Any]:
    return np.dtype(np.float32) if x.dtype == np.float16 else x.dtype


@_reduction("Sum")
def _sum(x: Array, axes: Axes) -> Any:
    return np.add.reduce(x, axes, _accumulator(x), keepdims=True)


@_reduction("Prod")
def _prod(x: Array, axes: Axes) -> Any:
    return np.multiply.reduce(x, axes, _accumulator(x), keepdims=True)


@_reduction("Mean")
def _mean(x: Array, axes: Axes) -> Any:
    count = math.prod(x.shape[axis] for axis in axes)
    if x.dtype.kind not in "iu":
        return _sum(x, axes) / count
    total = np.add.reduce(x, axes, keepdims=True)  # in 64 bits, so a mean of bytes does not wrap
    return np.sign(total) * (np.abs(total) // max(count, 1))


@_reduction("EuclideanNorm")
def _euclidean_norm(x: Array, axes: Axes) -> Any:
    return np.sqrt(_sum(x * x.conj(), axes))


@_reduction("Max")
def _max(x: Array, axes: Axes) -> Any:
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return np.maximum.reduce(x, axes, keepdims=True, initial=lowest)


@_reduction("Min")
def _min(x: Array, axes: Axes) -> Any:
    highest = np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).max
    return np.minimum.reduce(x, axes, keepdims=True, initial=highest)


@_reduction("All")
def _all(x: Array, axes: Axes) -> Any:
    return np.logical_and.reduce(x, axes, keepdims=True)


@_reduction("Any")
def _any(x: Array, axes: Axes) -> Any:
    return np.logical_or.reduce(x, axes, keepdims=True)


def _position(op_type: str, find: Callable[[Array, int], Any], worst: float) -> None:
    @kernel(op_type)
    def run(x: Array, dimension: Array, *, output_type: DType) -> Array:
        axis = shapes.normalize_axis(dimension.item(), x.ndim)
        if not x.shape[axis]:
            raise InvalidArgumentError.of(
                f"axis {axis} of the shape {list(x.shape)} is empty", "give it at least one element"
            )
        if x.dtype.kind == "f":  # NumPy would pick a NaN, which in TensorFlow never wins
            missing = np.isnan(x)
            x = np.where(missing, worst, x) if missing.any() else x
        return np.asarray(find(x, axis), output_type.numpy)


_position("ArgMax", np.argmax, -np.inf)
_position("ArgMin", np.argmin, np.inf)


def _scan(op_type: str, combine: np.ufunc) -> None:
    @kernel(op_type)
    def run(x: Array, axis: Array, *, exclusive: bool, reverse: bool) -> Array:
        if axis.ndim:
            raise ValueError(f"axis must be a scalar, but has shape {list(axis.shape)}")
        along = shapes.normalize_axis(axis.item(), x.ndim)
        result = np.empty(x.shape, _accumulator(x))
        step = -1 if reverse else 1
        source, target = (each.swapaxes(0, along)[::step] for each in (x, result))
        if exclusive:
            target[:1] = combine.identity
            source, target = source[:-1], target[1:]
        combine.accumulate(source, 0, result.dtype, out=target)
        return result.astype(x.dtype, copy=False)


_scan("Cumsum", np.add)
_scan("Cumprod", np.multiply)
_scan("CumulativeLogsumexp", np.logaddexp)

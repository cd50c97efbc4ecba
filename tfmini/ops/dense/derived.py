"""Functions that have no op of their own, and are built from a few others."""

import functools
from collections.abc import Sequence
from typing import Any

from tfmini.framework.build import TensorLike, convert_to_tensor, convert_together, op_scope
from tfmini.framework.tensor import Tensor
from tfmini.ops.dense import array
from tfmini.ops.dense.arithmetic import div_no_nan, maximum, minimum, multiply
from tfmini.ops.dense.casts import cast, widened
from tfmini.ops.dense.complex_numbers import conj, real
from tfmini.ops.dense.factories import either
from tfmini.ops.dense.logic import equal, where_v2
from tfmini.ops.dense.reductions import reduce_max, reduce_sum
from tfmini.ops.dense.unary import rsqrt, square
from tfmini_core import dtypes

__all__ = [
    "confusion_matrix",
    "histogram_fixed_width",
    "histogram_fixed_width_bins",
    "lin_space",
    "linspace",
]


def l2_normalize(
    x: TensorLike,
    axis: TensorLike = None,
    epsilon: TensorLike = 1e-12,
    name: str | None = None,
    dim: TensorLike = None,
) -> Tensor:
    """`x` over its 2-norm along `axis`. `epsilon` is the least that the squared norm may be."""
    axis = either(axis=axis, dim=dim)
    with op_scope(name, "l2_normalize", [x]) as scope:
        x = convert_to_tensor(x, name="x")
        squares = real(x * conj(x)) if x.dtype.is_complex else square(widened(x))
        least = cast(epsilon, squares.dtype) if isinstance(epsilon, Tensor) else epsilon
        scale = rsqrt(maximum(reduce_sum(squares, axis, keepdims=True), least))
        if x.dtype.base_dtype is dtypes.float16:  # which may hold the result but not the scale
            return cast(widened(x) * scale, x.dtype, scope)
        return multiply(x, cast(scale, x.dtype), scope)


def linspace(
    start: TensorLike, stop: TensorLike, num: TensorLike, name: str | None = None, axis: int = 0
) -> Tensor:
    """`num` evenly spaced values from exactly `start` to exactly `stop`, along a new axis."""
    with op_scope(name, "linspace", [start, stop, num]) as scope:
        start, stop = convert_together(start=start, stop=stop)
        if start.dtype.is_integer:
            start, stop = cast(start, dtypes.float64), cast(stop, dtypes.float64)
        zeros = array.zeros_like(stop - start)
        count = cast(num, dtypes.int32)
        steps = maximum(count - 1, 1)
        start, stop = (array.expand_dims(end + zeros, axis) for end in (start, stop))
        index = array.reshape(array.range(count), _along(axis, start))
        values = start + (stop - start) / cast(steps, start.dtype) * cast(index, start.dtype)
        return where_v2(equal(index, steps), stop, values, scope)


lin_space = linspace


def _along(axis: int, x: Tensor) -> TensorLike:
    """The shape that lays a vector along one axis of `x`."""
    if x.static_shape is None:
        rank = array.rank(x)
        return where_v2(equal(array.range(rank), axis % rank), -1, 1)
    rank_now = len(x.static_shape)
    return [-1 if each == axis % rank_now else 1 for each in range(rank_now)]


def confusion_matrix(
    labels: TensorLike,
    predictions: TensorLike,
    num_classes: TensorLike = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    weights: TensorLike = None,
) -> Tensor:
    """The count, or total weight, of each pair: a row for each label, a column for each guess."""
    with op_scope(name, "confusion_matrix", [labels, predictions, num_classes, weights]):
        rows, columns = (array.reshape(cast(x, dtypes.int64), [-1]) for x in (labels, predictions))
        pairs = array.stack([rows, columns], 1)
        size = maximum(reduce_max(pairs) + 1, 0) if num_classes is None else num_classes
        size = cast(size, dtypes.int64)
        counts = array.ones_like(rows, dtype) if weights is None else cast(weights, dtype)
        return array.scatter_nd(pairs, array.reshape(counts, [-1]), [size, size])


def histogram_fixed_width_bins(
    values: TensorLike,
    value_range: TensorLike,
    nbins: TensorLike = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Which of `nbins` equal bins each value is in. The end bins take what is out of range."""
    with op_scope(name, "histogram_fixed_width_bins", [values, value_range]):
        x, ends, count = (cast(each, dtypes.float64) for each in (values, value_range, nbins))
        place = (x - ends[0]) / (ends[1] - ends[0]) * count
        return cast(minimum(maximum(place, 0), count - 1), dtype)


def histogram_fixed_width(
    values: TensorLike,
    value_range: TensorLike,
    nbins: TensorLike = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """How many values are in each bin of `histogram_fixed_width_bins`."""
    with op_scope(name, "histogram_fixed_width", [values, value_range]):
        bins = histogram_fixed_width_bins(values, value_range, nbins)
        return array.unsorted_segment_sum(array.ones_like(bins, dtype), bins, nbins)


def polyval(coeffs: Sequence[TensorLike], x: TensorLike, name: str | None = None) -> Tensor:
    """The polynomial with these coefficients, the highest power's first."""
    with op_scope(name, "polyval", [*coeffs, x]):
        point = convert_to_tensor(x, name="x")
        if not len(coeffs):
            return array.zeros_like(point)
        terms = [convert_to_tensor(term, point.dtype) for term in coeffs]
        return functools.reduce(lambda total, term: total * point + term, terms)


def reciprocal_no_nan(x: TensorLike, name: str | None = None) -> Tensor:
    """`1 / x`, but 0 where `x` is 0."""
    with op_scope(name, "reciprocal_no_nan", [x]) as scope:
        return div_no_nan(1, convert_to_tensor(x, name="x"), scope)

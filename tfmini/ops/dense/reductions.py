"""Reductions along axes, and the statistics made of them."""

import math
from typing import Any, Protocol

import numpy as np

from tfmini.framework.build import TensorLike, build_op, convert_to_tensor, op_scope
from tfmini.framework.gradient_rules import gradient, no_gradient
from tfmini.framework.static_value import get_static_value
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.basic import stop_gradient
from tfmini.ops.dense import array, unary
from tfmini.ops.dense.arithmetic import add, maximum, multiply
from tfmini.ops.dense.casts import cast, narrowed, widened
from tfmini.ops.dense.complex_numbers import conj, real
from tfmini.ops.dense.factories import described, either
from tfmini.ops.dense.logic import equal, is_finite, not_equal, where_v2
from tfmini_core import dtypes, shapes
from tfmini_core.ops.reductions import reduced_axes

__all__ = [
    "arg_max", "arg_min", "argmax", "argmin", "count_nonzero", "reduce_all", "reduce_any",
    "reduce_logsumexp", "reduce_max", "reduce_mean", "reduce_min", "reduce_prod", "reduce_sum",
]  # fmt: skip

no_gradient("All", "Any", "ArgMax", "ArgMin")


class ReduceFn(Protocol):
    def __call__(
        self,
        input_tensor: TensorLike,
        axis: TensorLike = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: TensorLike = None,
        keep_dims: bool | None = None,
    ) -> Tensor: ...


def _reduction(public_name: str, op_type: str, what: str) -> ReduceFn:
    def reduce(
        input_tensor: TensorLike,
        axis: TensorLike = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: TensorLike = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        axis = either(axis=axis, reduction_indices=reduction_indices)
        keep = bool(either(keepdims=keepdims, keep_dims=keep_dims))
        with op_scope(name, op_type, [input_tensor]) as scope:
            x = convert_to_tensor(input_tensor, name="input")
            axes = _all_axes(x) if axis is None else axis
            result = build_op(op_type, x, axes, keep_dims=keep, name=scope)
        if axis is None and not keep:
            result.set_shape(())
        return result

    return described(reduce, public_name, f"{what} along `axis`, or of all the elements.")


def _all_axes(x: Tensor) -> TensorLike:
    if x.static_shape is None:
        return array.range(array.rank(x))
    return np.arange(len(x.static_shape), dtype=np.int32)


reduce_sum = _reduction("reduce_sum", "Sum", "The sum")
reduce_mean = _reduction("reduce_mean", "Mean", "The mean")
reduce_prod = _reduction("reduce_prod", "Prod", "The product")
reduce_max = _reduction("reduce_max", "Max", "The largest")
reduce_min = _reduction("reduce_min", "Min", "The smallest")
reduce_all = _reduction("reduce_all", "All", "The logical and")
reduce_any = _reduction("reduce_any", "Any", "The logical or")
reduce_euclidean_norm = _reduction("reduce_euclidean_norm", "EuclideanNorm", "The 2-norm")


def _static_axes(op: Operation) -> tuple[int, ...] | None:
    shape, axes = op.inputs[0].static_shape, get_static_value(op.inputs[1])
    return None if shape is None or axes is None else reduced_axes(np.ravel(axes), len(shape))


def _reduced_mask(op: Operation) -> Tensor:
    """For each axis of the input, whether it is reduced."""
    x, axes = op.inputs
    rank = array.rank(x)
    listed = array.reshape(cast(axes, dtypes.int32), [-1, 1]) % maximum(rank, 1)
    return reduce_any(equal(listed, array.range(rank)), 0)


def _aligned(op: Operation, reduced: Tensor) -> Tensor:
    """A tensor shaped like the op's output, reshaped so that it broadcasts against the input."""
    if op.attrs["keep_dims"] or op.outputs[0].static_shape == ():
        return reduced
    axes = _static_axes(op)
    if axes is None:
        return array.reshape(reduced, where_v2(_reduced_mask(op), 1, array.shape(op.inputs[0])))
    leading = sum(position == axis for position, axis in enumerate(axes))
    for axis in axes[leading:]:  # broadcasting supplies the leading ones
        reduced = array.expand_dims(reduced, axis - leading)
    return reduced


def _broadcast_back(op: Operation, g: Tensor) -> Tensor:
    x = op.inputs[0]
    spread = array.broadcast_to(_aligned(op, g), array.shape(x))
    spread.set_shape(x.shape)
    return spread


@gradient("Sum")
def _sum_grad(op: Operation, g: Tensor) -> tuple[Tensor, None]:
    return _broadcast_back(op, g), None


@gradient("Mean")
def _mean_grad(op: Operation, g: Tensor) -> tuple[Tensor, None]:
    return _broadcast_back(op, cast(_over_count(op, widened(g)), g.dtype)), None


def _over_count(op: Operation, g: Tensor) -> Tensor:
    """`g` over the number of elements that make each of the op's results."""
    x, axes = op.inputs[0], _static_axes(op)
    if axes is not None and x.static_shape is not None:
        sizes = tuple(x.static_shape[axis] for axis in axes)
        if shapes.is_known(sizes):
            return multiply(g, 1 / max(math.prod(sizes), 1))
    count = array.size(x)
    if op.outputs[0].static_shape != ():
        count //= maximum(array.size(op.outputs[0]), 1)
    return g / cast(count, g.dtype)


@gradient("Max", "Min")
def _extreme_grad(op: Operation, g: Tensor) -> tuple[Tensor, None]:
    x, axes = op.inputs
    g = _aligned(op, widened(g))
    chosen = cast(equal(x, _aligned(op, op.outputs[0])), g.dtype)
    # Tied values share the gradient.
    return cast(chosen / reduce_sum(chosen, axes, keepdims=True) * g, x.dtype), None


@gradient("EuclideanNorm")
def _euclidean_norm_grad(op: Operation, g: Tensor) -> tuple[Tensor, None]:
    return op.inputs[0] * _aligned(op, g / op.outputs[0]), None


@gradient("Prod")
def _prod_grad(op: Operation, g: Tensor) -> tuple[Tensor, None]:
    # The product of the others is (all before) * (all after): dividing would fail on a zero.
    x, reduced = op.inputs[0], _reduced_mask(op)
    first, rest = (
        cast(build_op("Where", mask)[:, 0], dtypes.int32) for mask in (reduced, ~reduced)
    )
    order = array.concat([first, rest], 0)
    moved = array.transpose(x, order)
    sizes = [reduce_prod(array.gather(array.shape(x), axes)) for axes in (first, rest)]
    columns = array.reshape(moved, sizes)
    before = build_op("Cumprod", columns, 0, exclusive=True)
    after = build_op("Cumprod", columns, 0, exclusive=True, reverse=True)
    others = array.reshape(conj(before * after), array.shape(moved))
    dx = _aligned(op, g) * array.transpose(others, array.invert_permutation(order))
    dx.set_shape(x.shape)
    return dx, None


def reduce_logsumexp(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: TensorLike = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """`log(reduce_sum(exp(x)))`, without overflow."""
    axis = either(axis=axis, reduction_indices=reduction_indices)
    keep = bool(either(keepdims=keepdims, keep_dims=keep_dims))
    with op_scope(name, "ReduceLogSumExp", [input_tensor]):
        given = convert_to_tensor(input_tensor, name="input")
        x = widened(given)
        peak = reduce_max(x, axis, keepdims=True)
        shift = stop_gradient(where_v2(is_finite(peak), peak, 0))
        total = reduce_sum(unary.exp(x - shift), axis, keep)
        return cast(add(unary.log(total), shift if keep else reduce_sum(shift, axis)), given.dtype)


def reduce_variance(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """The mean squared distance from the mean."""
    with op_scope(name, "reduce_variance", [input_tensor]):
        x = convert_to_tensor(input_tensor, name="input")
        if x.dtype.is_integer:
            raise TypeError(f"'{x.name}' is {x.dtype.name}; convert it to a float with tf.cast")
        wide = widened(x)
        deviation = wide - reduce_mean(wide, axis, keepdims=True)
        if x.dtype.is_complex:
            return reduce_mean(real(deviation * conj(deviation)), axis, keepdims)
        return cast(reduce_mean(unary.square(deviation), axis, keepdims), x.dtype)


def reduce_std(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """The square root of `reduce_variance`."""
    with op_scope(name, "reduce_std", [input_tensor]):
        x = convert_to_tensor(input_tensor, name="input")
        return narrowed(unary.sqrt(reduce_variance(widened(x), axis, keepdims)), x)


def count_nonzero(
    input_tensor: TensorLike = None,
    axis: TensorLike = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
    reduction_indices: TensorLike = None,
    keep_dims: bool | None = None,
    input: TensorLike = None,
) -> Tensor:
    """How many elements are not zero, False or the empty string."""
    value = either(input=input, input_tensor=input_tensor)
    with op_scope(name, "count_nonzero", [value]):
        x = convert_to_tensor(value, name="input_tensor")
        counted = cast(not_equal(x, array.zeros([], x.dtype.base_dtype)), dtypes.int64)
        return cast(reduce_sum(counted, axis, keepdims, None, reduction_indices, keep_dims), dtype)


def argmax(
    input: TensorLike,
    axis: TensorLike = None,
    name: str | None = None,
    dimension: TensorLike = None,
    output_type: Any = dtypes.int64,
) -> Tensor:
    """The index of the first largest element along `axis`, which defaults to 0."""
    axis = either(axis=axis, dimension=dimension)
    return arg_max(input, 0 if axis is None else axis, output_type, name)


def argmin(
    input: TensorLike,
    axis: TensorLike = None,
    name: str | None = None,
    dimension: TensorLike = None,
    output_type: Any = dtypes.int64,
) -> Tensor:
    """The index of the first smallest element along `axis`, which defaults to 0."""
    axis = either(axis=axis, dimension=dimension)
    return arg_min(input, 0 if axis is None else axis, output_type, name)


def arg_max(
    input: TensorLike,
    dimension: TensorLike,
    output_type: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """The old spelling of `argmax`."""
    return build_op("ArgMax", input, dimension, output_type=output_type, name=name)


def arg_min(
    input: TensorLike,
    dimension: TensorLike,
    output_type: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """The old spelling of `argmin`."""
    return build_op("ArgMin", input, dimension, output_type=output_type, name=name)

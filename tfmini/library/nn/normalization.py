"""Statistics of activations, and the normalizations that use them."""

import itertools
from typing import Any

from tfmini.autodiff.gradients import gradients
from tfmini.framework.build import (
    TensorLike,
    build_op,
    build_operation,
    convert_to_tensor,
    op_scope,
)
from tfmini.framework.gradient_rules import gradient
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.basic import identity, stop_gradient
from tfmini.ops.dense import array, math
from tfmini.ops.dense.casts import narrowed, widened
from tfmini.ops.dense.factories import either
from tfmini.ops.dense.math import l2_normalize
from tfmini_core import dtypes

__all__ = [
    "batch_norm_with_global_normalization",
    "batch_normalization",
    "fused_batch_norm",
    "l2_normalize",
    "local_response_normalization",
    "lrn",
    "moments",
    "normalize_moments",
    "sufficient_statistics",
    "weighted_moments",
    "zero_fraction",
]

_GRADIENT_OPS = {f"FusedBatchNorm{v}": f"FusedBatchNormGrad{v}" for v in ("", "V2", "V3")}
SMALLEST_EPSILON = 1.001e-5  # TensorFlow raises a fused op's epsilon to this


def moments(
    x: TensorLike,
    axes: TensorLike,
    shift: Any = None,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance over `axes`. `shift` does not change them, and is not needed."""
    keep = bool(either(keep_dims=keep_dims, keepdims=keepdims))
    with op_scope(name, "moments", [x]):
        x = convert_to_tensor(x, name="x")
        wide = widened(x)
        mean = math.reduce_mean(wide, axes, keepdims=True, name="mean")
        # The variance's derivative in the mean is zero, so no work is spent on it.
        squares = math.squared_difference(wide, stop_gradient(mean))
        variance = math.reduce_mean(squares, axes, keepdims=True, name="variance")
        if not keep:
            mean, variance = array.squeeze(mean, axes), array.squeeze(variance, axes)
        return math.cast(mean, x.dtype), math.cast(variance, x.dtype)


def sufficient_statistics(
    x: TensorLike,
    axes: TensorLike,
    shift: TensorLike = None,
    keep_dims: bool | None = None,
    name: str | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor, Tensor, TensorLike]:
    """The count, the sum and the sum of squares of `x - shift` along `axes`, and the shift."""
    with op_scope(name, "sufficient_statistics", [x, shift]):
        x = convert_to_tensor(x)
        count = math.cast(
            math.reduce_prod(array.gather(array.shape(x), axes % array.rank(x))), x.dtype
        )
        x, keep = x if shift is None else x - shift, bool(keep_dims or keepdims)
        return count, math.reduce_sum(x, axes, keep), math.reduce_sum(x * x, axes, keep), shift


def normalize_moments(
    counts: TensorLike,
    mean_ss: TensorLike,
    variance_ss: TensorLike,
    shift: TensorLike,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance that `sufficient_statistics` stand for."""
    with op_scope(name, "normalize", [counts, mean_ss, variance_ss]):
        offset = math.divide(mean_ss, counts)
        variance = math.divide(variance_ss, counts) - math.square(offset)
        return offset if shift is None else offset + shift, variance


def weighted_moments(
    x: TensorLike,
    axes: TensorLike,
    frequency_weights: TensorLike,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance over `axes`, with each value counted as often as its weight."""
    keep = bool(either(keep_dims=keep_dims, keepdims=keepdims))
    with op_scope(name, "weighted_moments", [x, frequency_weights]):
        given = convert_to_tensor(x, name="x")
        x = widened(given)
        weights = math.cast(frequency_weights, x.dtype) + array.zeros_like(x)
        shares = math.div_no_nan(weights, math.reduce_sum(weights, axes, keepdims=True))
        mean = math.reduce_sum(shares * x, axes, keepdims=True)
        variance = math.reduce_sum(shares * math.squared_difference(x, mean), axes, keepdims=keep)
        mean = mean if keep else array.squeeze(mean, axes)
        return narrowed(mean, given), narrowed(variance, given)


def zero_fraction(value: TensorLike, name: str | None = None) -> Tensor:
    """The share of the elements that are zero."""
    with op_scope(name, "zero_fraction", [value]):
        x = convert_to_tensor(value, name="value")
        is_zero = math.cast(math.equal(x, array.zeros([], x.dtype)), dtypes.float64)
        return math.cast(math.reduce_mean(is_zero), dtypes.float32, name="fraction")


def batch_normalization(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    offset: TensorLike,
    scale: TensorLike,
    variance_epsilon: TensorLike,
    name: str | None = None,
) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon) * scale + offset`. The last two may be None."""
    with op_scope(name, "batchnorm", [x, mean, variance, scale, offset]):
        tensor = convert_to_tensor(x, name="x")
        # An empty batch has a NaN mean, which must not reach the gradient of `scale`.
        if scale is not None:
            mean, variance = _unless_empty(mean, tensor, 0), _unless_empty(variance, tensor, 1)
        return normalized(tensor, mean, variance, offset, scale, variance_epsilon)


def normalized(
    x: Tensor,
    mean: TensorLike,
    variance: TensorLike,
    offset: TensorLike,
    scale: TensorLike,
    epsilon: TensorLike,
) -> Tensor:
    """`batch_normalization`, for statistics that are finite even if `x` is empty."""
    factor = math.rsqrt(variance + epsilon)
    if scale is not None:
        factor *= scale
    shift = -(mean * factor) if offset is None else offset - mean * factor
    return x * math.cast(factor, x.dtype) + math.cast(shift, x.dtype)


def _unless_empty(statistic: TensorLike, x: Tensor, default: int) -> TensorLike:
    """A statistic that broadcasts against `x`, or `default` if it was taken over no elements."""
    if not isinstance(statistic, Tensor):
        return statistic
    if x.static_shape is not None and statistic.static_shape is not None:
        sizes = itertools.zip_longest(
            x.static_shape[::-1], statistic.static_shape[::-1], fillvalue=1
        )
        if all(size or own != 1 for size, own in sizes):
            return statistic
    return math.where_v2(math.equal(array.size(x), 0), default, statistic)


def batch_norm_with_global_normalization(
    t: TensorLike,
    m: TensorLike,
    v: TensorLike,
    beta: TensorLike,
    gamma: TensorLike,
    variance_epsilon: float,
    scale_after_normalization: bool,
    name: str | None = None,
) -> Tensor:
    """The oldest spelling of `batch_normalization`."""
    scale = gamma if scale_after_normalization else None
    return batch_normalization(t, m, v, beta, scale, variance_epsilon, name)


def fused_batch_norm(
    x: TensorLike,
    scale: TensorLike,
    offset: TensorLike,
    mean: TensorLike = None,
    variance: TensorLike = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
    exponential_avg_factor: float = 1.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """The normalized images, and each channel's mean and unbiased variance."""
    if (mean is None or variance is None) and (not is_training or exponential_avg_factor != 1):
        raise ValueError(
            "mean and variance must be given unless is_training and exponential_avg_factor is 1"
        )
    estimates: list[Any] = [[] if each is None else each for each in (mean, variance)]
    y, mean, variance, *_ = build_operation(
        "FusedBatchNormV3",
        *(x, scale, offset, *estimates),
        epsilon=max(epsilon, SMALLEST_EPSILON),
        exponential_avg_factor=exponential_avg_factor,
        data_format=data_format,
        is_training=is_training,
        name=name,
    ).outputs
    return y, mean, variance


@gradient(*_GRADIENT_OPS)
def _batch_norm_grad(op: Operation, g: Tensor, *_: Tensor) -> list[Tensor | None]:
    x, scale, _offset, *estimates = op.inputs
    attrs = {name: op.attrs[name] for name in ("epsilon", "data_format", "is_training")}
    statistics = op.outputs[3:5] if attrs["is_training"] else estimates
    own = attrs["data_format"]
    # With fixed statistics, TensorFlow's kernel takes the channels last and no other way.
    layout = attrs["data_format"] = own if attrs["is_training"] else own.replace("C", "") + "C"
    to_x, to_scale, to_offset, *_unused = build_operation(
        _GRADIENT_OPS[op.type],
        *(_laid_out(each, own, layout) for each in (g, x)),
        *(scale, *statistics, *op.outputs[5:]),
        **attrs,
    ).outputs
    return [_laid_out(to_x, layout, own), to_scale, to_offset, None, None]


def _laid_out(x: Tensor, old: str, new: str) -> Tensor:
    return x if old == new else array.transpose(x, [old.index(letter) for letter in new])


@gradient(*_GRADIENT_OPS.values())
def _batch_norm_grad_grad(op: Operation, *grads: Tensor) -> list[Any]:
    """Writes the op out in plain ops, and differentiates those."""
    sources = [identity(each) for each in op.inputs[:3]]  # so that no other path counts
    g, x, scale = (math.cast(each, dtypes.float32) for each in sources)
    layout = op.attrs["data_format"]
    axes = [axis for axis, letter in enumerate(layout) if letter != "C"]
    along_channels = [-1 if letter == "C" else 1 for letter in layout]
    if op.attrs["is_training"]:
        mean = math.reduce_mean(x, axes, keepdims=True)
        variance = math.reduce_mean(math.square(x - mean), axes, keepdims=True)
    else:
        mean, variance = (array.reshape(each, along_channels) for each in op.inputs[3:5])
    inverse = math.rsqrt(variance + op.attrs["epsilon"])
    standard = (x - mean) * inverse
    to_scale, to_offset = math.reduce_sum(g * standard, axes), math.reduce_sum(g, axes)
    if op.attrs["is_training"]:
        along_standard = math.reduce_mean(g * standard, axes, keepdims=True)
        g = g - math.reduce_mean(g, axes, keepdims=True) - standard * along_standard
    to_x = math.cast(g * inverse * array.reshape(scale, along_channels), op.outputs[0].dtype)
    results = gradients([to_x, to_scale, to_offset], sources, grads[:3])
    return [*results, *[None] * (len(op.inputs) - 3)]


def local_response_normalization(
    input: TensorLike,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
    name: str | None = None,
) -> Tensor:
    """Divides by `(bias + alpha * the sum of the squares of nearby channels) ** beta`."""
    attrs: dict[str, Any] = {"bias": bias, "alpha": alpha, "beta": beta}
    return build_op("LRN", input, depth_radius=depth_radius, name=name, **attrs)


lrn = local_response_normalization


@gradient("LRN")
def _local_response_grad(op: Operation, g: Tensor) -> Tensor:
    attrs = {name: op.attrs[name] for name in ("depth_radius", "bias", "alpha", "beta")}
    return build_op("LRNGrad", g, op.inputs[0], op.outputs[0], **attrs)


@gradient("LRNGrad")
def _local_response_grad_grad(op: Operation, g: Tensor) -> None:
    raise LookupError(f"'{op.name}' cannot be differentiated: lrn has a first gradient only")

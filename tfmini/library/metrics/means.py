"""Metrics that are weighted means of a quantity for each element."""

from tfmini.framework.build import TensorLike, op_scope
from tfmini.framework.tensor import Tensor
from tfmini.library.losses.alignment import broadcast_weights, match_rank, match_shapes
from tfmini.library.metrics.totals import Collections, Metric, Total, build_metric, running_total
from tfmini.ops.dense import array, math
from tfmini_core import dtypes

__all__ = [
    "accuracy",
    "mean",
    "mean_absolute_error",
    "mean_cosine_distance",
    "mean_relative_error",
    "mean_squared_error",
    "mean_tensor",
    "percentage_below",
    "root_mean_squared_error",
]


def _weighted(values: TensorLike, weights: TensorLike) -> tuple[Tensor, Tensor]:
    """The values times their weights, and a weight for each."""
    tensor = math.cast(values, dtypes.float32)
    if weights is None:
        return tensor, array.ones_like(tensor)
    spread = broadcast_weights(match_rank(weights, tensor), tensor)
    return tensor * spread, spread


def _sum_and_count(values: TensorLike, weights: TensorLike, name: str) -> list[Total]:
    with op_scope(name, name, [values, weights]):
        weighted, spread = _weighted(values, weights)
        return [
            running_total("total", math.reduce_sum(weighted), []),
            running_total("count", math.reduce_sum(spread), []),
        ]


def _ratio(total: Tensor, count: Tensor) -> Tensor:
    return math.div_no_nan(total, math.maximum(count, 0.0))


def mean(
    values: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The weighted mean of all the values seen."""
    totals = _sum_and_count(values, weights, name or "mean")
    return build_metric(_ratio, totals, metrics_collections, updates_collections)


def accuracy(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """How often the predictions equal the labels."""
    labels, predictions = match_shapes(labels, predictions)
    correct = math.equal(math.cast(predictions, labels.dtype.base_dtype), labels)
    return mean(correct, weights, metrics_collections, updates_collections, name or "accuracy")


def mean_absolute_error(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The mean of |predictions - labels|."""
    labels, predictions = match_shapes(labels, predictions)
    errors = math.abs(predictions - labels)
    return mean(
        errors, weights, metrics_collections, updates_collections, name or "mean_absolute_error"
    )


def mean_squared_error(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The mean of (predictions - labels) ** 2."""
    labels, predictions = match_shapes(labels, predictions)
    errors = math.squared_difference(labels, predictions)
    return mean(
        errors, weights, metrics_collections, updates_collections, name or "mean_squared_error"
    )


def root_mean_squared_error(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The root of `mean_squared_error`."""
    errors = math.squared_difference(*match_shapes(labels, predictions))
    totals = _sum_and_count(errors, weights, name or "root_mean_squared_error")
    return build_metric(
        lambda *sums: math.sqrt(_ratio(*sums)), totals, metrics_collections, updates_collections
    )


def mean_relative_error(
    labels: TensorLike,
    predictions: TensorLike,
    normalizer: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The mean of |predictions - labels| / normalizer, which counts as 0 where that is 0."""
    labels, predictions = match_shapes(labels, predictions)
    normalizer, errors = match_shapes(normalizer, math.abs(predictions - labels))
    errors = math.div_no_nan(errors, normalizer)
    return mean(
        errors, weights, metrics_collections, updates_collections, name or "mean_relative_error"
    )


def mean_cosine_distance(
    labels: TensorLike,
    predictions: TensorLike,
    dim: int,
    weights: TensorLike = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """1 minus the mean dot product along `dim`, for vectors that already have length 1."""
    products = math.reduce_sum(
        math.multiply(*match_shapes(labels, predictions)), dim, keepdims=True
    )
    totals = _sum_and_count(products, weights, name or "mean_cosine_distance")
    return build_metric(
        lambda *sums: 1.0 - _ratio(*sums), totals, metrics_collections, updates_collections
    )


def percentage_below(
    values: TensorLike,
    threshold: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The share, from 0 to 1, of the values that are less than `threshold`."""
    below = math.less(values, threshold)
    return mean(
        below,
        weights,
        metrics_collections,
        updates_collections,
        name or "percentage_below_threshold",
    )


def mean_tensor(
    values: TensorLike,
    weights: TensorLike = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The mean of each element over the updates."""
    with op_scope(name, "mean", [values, weights]):
        weighted, spread = _weighted(values, weights)
        totals = [
            running_total("total_tensor", weighted, weighted.shape),
            running_total("count_tensor", spread, weighted.shape),
        ]
        return build_metric(_ratio, totals, metrics_collections, updates_collections)

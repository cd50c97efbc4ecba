"""The standard losses. Each is weighted and reduced as `compute_weighted_loss` does it."""

from tfmini.framework.build import TensorLike, convert_to_tensor, op_scope
from tfmini.framework.collections import GraphKeys
from tfmini.framework.tensor import Tensor
from tfmini.library.losses.alignment import broadcast_weights, match_rank, require_same_shape
from tfmini.library.losses.weighting import Reduction, add_loss, compute_weighted_loss
from tfmini.library.nn import cross_entropy
from tfmini.library.nn.activations import relu
from tfmini.ops.basic import stop_gradient
from tfmini.ops.dense import array, math
from tfmini_core import dtypes
from tfmini_core.dtypes import DType

__all__ = [
    "absolute_difference",
    "cosine_distance",
    "hinge_loss",
    "huber_loss",
    "log_loss",
    "mean_pairwise_squared_error",
    "mean_squared_error",
    "sigmoid_cross_entropy",
    "softmax_cross_entropy",
    "sparse_softmax_cross_entropy",
]


def _floats(
    labels: TensorLike, predictions: TensorLike, dtype: DType | None = dtypes.float32
) -> tuple[Tensor, Tensor]:
    """Both in `dtype`, or with None in that of the predictions. Their shapes must agree."""
    if labels is None or predictions is None:
        raise ValueError("a loss needs both labels and predictions, but one of them is None")
    dtype = dtype or convert_to_tensor(predictions).dtype.base_dtype
    pair = math.cast(labels, dtype), math.cast(predictions, dtype)
    require_same_shape(*pair)
    return pair


def absolute_difference(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """|predictions - labels|."""
    with op_scope(scope, "absolute_difference", [labels, predictions, weights]) as scope:
        labels, predictions = _floats(labels, predictions)
        losses = math.abs(predictions - labels)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def mean_squared_error(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """(predictions - labels) ** 2."""
    with op_scope(scope, "mean_squared_error", [labels, predictions, weights]) as scope:
        labels, predictions = _floats(labels, predictions)
        losses = math.squared_difference(predictions, labels)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def huber_loss(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    delta: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """Half the squared error up to an error of `delta`, and linear beyond it."""
    with op_scope(scope, "huber_loss", [labels, predictions, weights]) as scope:
        labels, predictions = _floats(labels, predictions)
        error = math.abs(predictions - labels)
        near = math.minimum(error, delta)
        losses = 0.5 * (near * near) + delta * (error - near)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def log_loss(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    epsilon: float = 1e-7,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The cross-entropy of predicted probabilities."""
    with op_scope(scope, "log_loss", [labels, predictions, weights]) as scope:
        labels, predictions = _floats(labels, predictions)
        if_true, if_false = math.log(predictions + epsilon), math.log(1 - predictions + epsilon)
        losses = -(labels * if_true) - (1 - labels) * if_false
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def hinge_loss(
    labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """max(0, 1 - sign * logits), where labels of 0 and 1 give the signs -1 and 1."""
    with op_scope(scope, "hinge_loss", [labels, logits, weights]) as scope:
        labels, logits = _floats(labels, logits)
        losses = relu(1 - (2 * labels - 1) * logits)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def cosine_distance(
    labels: TensorLike,
    predictions: TensorLike,
    axis: int | None = None,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
    dim: int | None = None,
) -> Tensor:
    """1 minus the dot product along `axis`, for vectors that already have length 1."""
    if (axis is None) == (dim is None):
        raise ValueError("cosine_distance needs an `axis`, or else its old spelling `dim`")
    with op_scope(scope, "cosine_distance_loss", [labels, predictions, weights]) as scope:
        labels, predictions = _floats(labels, predictions)
        losses = 1 - math.reduce_sum(predictions * labels, dim if axis is None else axis, True)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def sigmoid_cross_entropy(
    multi_class_labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The cross-entropy of independent classes. Smoothing moves the labels toward 1/2."""
    with op_scope(
        scope, "sigmoid_cross_entropy_loss", [multi_class_labels, logits, weights]
    ) as scope:
        labels, logits = _floats(multi_class_labels, logits, None)
        if label_smoothing > 0:
            labels = labels * (1 - label_smoothing) + 0.5 * label_smoothing
        losses = cross_entropy.sigmoid_cross_entropy_with_logits(
            labels=labels, logits=logits, name="xentropy"
        )
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def softmax_cross_entropy(
    onehot_labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The cross-entropy of exclusive classes. Smoothing moves the labels toward uniform."""
    with op_scope(scope, "softmax_cross_entropy_loss", [onehot_labels, logits, weights]) as scope:
        labels, logits = _floats(onehot_labels, logits, None)
        if label_smoothing > 0:
            classes = math.cast(array.shape(labels)[-1], labels.dtype)
            labels = labels * (1 - label_smoothing) + label_smoothing / classes
        losses = cross_entropy.softmax_cross_entropy_with_logits_v2(
            stop_gradient(labels), logits, name="xentropy"
        )
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def sparse_softmax_cross_entropy(
    labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """`softmax_cross_entropy` for labels that are class numbers."""
    with op_scope(scope, "sparse_softmax_cross_entropy_loss", [labels, logits, weights]) as scope:
        labels, logits = convert_to_tensor(labels), convert_to_tensor(logits)
        if labels.shape.rank is None:
            labels = array.reshape(labels, array.shape(logits)[:-1])
        elif labels.shape.rank == logits.shape.rank:
            labels = array.squeeze(labels, [-1])
        losses = cross_entropy.sparse_softmax_cross_entropy_with_logits(
            labels=labels, logits=logits, name="xentropy"
        )
        if not isinstance(weights, int | float):
            weights = match_rank(weights, losses)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def mean_pairwise_squared_error(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
) -> Tensor:
    """The mean squared difference between pairs of an example's errors, summed over examples."""
    with op_scope(scope, "mean_pairwise_squared_error", [labels, predictions, weights]):
        labels, predictions = _floats(labels, predictions)
        errors = predictions - labels
        weights = math.cast(weights, dtypes.float32)
        present = math.cast(math.not_equal(broadcast_weights(weights, errors), 0.0), dtypes.float32)
        within = array.range(1, array.rank(errors))
        count, total, squares = (
            math.reduce_sum(each, within, keepdims=True)
            for each in (present, errors, math.square(errors))
        )
        spread = math.div_no_nan(squares, math.maximum(count - 1, 0.0))
        shift = math.div_no_nan(math.square(total), math.maximum(count * (count - 1), 0.0))
        loss = math.reduce_sum(2.0 * (spread - shift) * weights, name="value")
    add_loss(loss, loss_collection)
    return loss

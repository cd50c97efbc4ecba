"""Brings labels, predictions and weights to matching shapes, for losses and metrics."""

from tfmini.framework.build import TensorLike, convert_to_tensor
from tfmini.framework.tensor import Tensor
from tfmini.ops.dense import array, math
from tfmini_core import dtypes


def match_shapes(labels: TensorLike, predictions: TensorLike) -> tuple[Tensor, Tensor]:
    """Both in one shape. Either may have an extra last axis of size 1."""
    labels, predictions = convert_to_tensor(labels), convert_to_tensor(predictions)
    if labels.shape.rank is None or predictions.shape.rank is None:
        return array.reshape(labels, array.shape(predictions)), predictions
    labels = _without_extra_axis(labels, predictions.shape.rank)
    predictions = _without_extra_axis(predictions, len(labels.shape))
    require_same_shape(labels, predictions)
    return labels, predictions


def require_same_shape(labels: Tensor, predictions: Tensor) -> None:
    if not labels.shape.is_compatible_with(predictions.shape):
        raise ValueError(
            f"the labels have the shape {labels.shape} and the predictions {predictions.shape}; "
            "these must be the same"
        )


def _without_extra_axis(x: Tensor, rank: int) -> Tensor:
    sizes = x.static_shape
    if sizes is not None and len(sizes) == rank + 1 and sizes[-1] in (1, None):
        return array.squeeze(x, [-1])
    return x


def match_rank(weights: TensorLike, values: Tensor) -> Tensor:
    """The weights, with a last axis of size 1 added or dropped if that gives `values`' rank."""
    tensor, rank = convert_to_tensor(weights), values.shape.rank
    if tensor.shape.rank == 0:
        return tensor
    if tensor.shape.rank is None or rank is None:
        padded = array.concat([array.shape(tensor), array.ones_like(array.shape(values))], 0)
        return array.reshape(tensor, padded[: array.rank(values)])
    if tensor.shape.rank == rank - 1:
        return array.expand_dims(tensor, -1)
    return _without_extra_axis(tensor, rank)


def require_broadcastable(weights: Tensor, values: Tensor) -> None:
    """Refuses NumPy's looser rule, by which a vector of weights would weigh columns, not rows."""
    ours, theirs = weights.static_shape, values.static_shape
    if not ours or theirs is None:
        return
    pairs = zip(ours, theirs, strict=False)
    if len(ours) != len(theirs) or any(a not in (1, None, b) and b is not None for a, b in pairs):
        raise ValueError(
            f"weights of shape {weights.shape} do not fit values of shape {values.shape}; "
            "give a scalar, or the same rank with each size equal or 1"
        )


def broadcast_weights(
    weights: TensorLike, values: Tensor, dtype: dtypes.DType = dtypes.float32
) -> Tensor:
    """One weight for each of the values."""
    tensor = math.cast(weights, dtype)
    require_broadcastable(tensor, values)
    return array.broadcast_to(tensor, array.shape(values))

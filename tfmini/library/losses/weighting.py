"""How a loss for each element becomes one number, and how a model's losses become one total."""

from tfmini.framework.build import TensorLike, constant, convert_to_tensor, op_scope
from tfmini.framework.collections import GraphKeys, get_collection
from tfmini.framework.tensor import Tensor
from tfmini.library.losses.alignment import broadcast_weights
from tfmini.ops.dense import array, math
from tfmini_core import dtypes

__all__ = [
    "Reduction",
    "add_loss",
    "compute_weighted_loss",
    "get_losses",
    "get_regularization_loss",
    "get_regularization_losses",
    "get_total_loss",
]


class Reduction:
    """What the weighted sum of a loss is divided by. NONE keeps each element's weighted loss."""

    NONE = "none"
    SUM = "weighted_sum"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    MEAN = "weighted_mean"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"

    @classmethod
    def all(cls) -> tuple[str, ...]:
        return cls.NONE, cls.SUM, cls.MEAN, cls.SUM_OVER_BATCH_SIZE, cls.SUM_BY_NONZERO_WEIGHTS

    @classmethod
    def validate(cls, key: str) -> None:
        if key not in cls.all():
            raise ValueError(f"reduction must be one of {cls.all()}, but is {key!r}")


def compute_weighted_loss(
    losses: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """Weighs and reduces `losses`, in float32, and adds the result to `loss_collection`."""
    Reduction.validate(reduction)
    with op_scope(scope, "weighted_loss", [losses, weights]):
        given = convert_to_tensor(losses)
        loss = values = math.cast(given, dtypes.float32)
        spread = None
        if not (isinstance(weights, int | float) and weights == 1):
            spread = broadcast_weights(weights, values)
            loss = values * spread
        if reduction != Reduction.NONE:
            loss = math.reduce_sum(loss)
        if reduction not in (Reduction.NONE, Reduction.SUM):
            loss = math.div_no_nan(loss, _divisor(reduction, values, spread), name="value")
        loss = math.cast(loss, given.dtype.base_dtype)
    add_loss(loss, loss_collection)
    return loss


def _divisor(reduction: str, values: Tensor, weights: Tensor | None) -> Tensor:
    if weights is None or reduction == Reduction.SUM_OVER_BATCH_SIZE:
        return math.cast(array.size(values), dtypes.float32)
    if reduction == Reduction.MEAN:
        return math.reduce_sum(weights)
    return math.reduce_sum(math.cast(math.not_equal(weights, 0.0), dtypes.float32))


def add_loss(loss: Tensor, loss_collection: str | None = GraphKeys.LOSSES) -> None:
    """Makes `loss` a part of `get_total_loss`."""
    if loss_collection:
        loss.graph.add_to_collection(loss_collection, loss)


def get_losses(scope: str | None = None, loss_collection: str = GraphKeys.LOSSES) -> list[Tensor]:
    """The losses built or added so far."""
    return get_collection(loss_collection, scope)


def get_regularization_losses(scope: str | None = None) -> list[Tensor]:
    """The penalties that variables' and layers' regularizers have built."""
    return get_collection(GraphKeys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(
    scope: str | None = None, name: str = "total_regularization_loss"
) -> Tensor:
    """The sum of the regularization losses, or 0."""
    losses = get_regularization_losses(scope)
    return math.add_n(losses, name=name) if losses else constant(0.0)


def get_total_loss(
    add_regularization_losses: bool = True, name: str = "total_loss", scope: str | None = None
) -> Tensor:
    """The sum of all the losses."""
    losses = get_losses(scope)
    if add_regularization_losses:
        losses += get_regularization_losses(scope)
    if not losses:
        raise ValueError("there are no losses to add; build one with tf.losses, or use add_loss")
    return math.add_n(losses, name=name)

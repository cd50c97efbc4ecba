"""The losses of `tf.nn`: one value for each example, with no weighting and no mean."""

from math import pi

from tfmini.framework.build import (
    TensorLike,
    build_op,
    convert_to_tensor,
    convert_together,
    op_scope,
)
from tfmini.framework.gradient_rules import gradient
from tfmini.framework.static_value import get_static_value
from tfmini.framework.tensor import Operation, Tensor
from tfmini.library.nn.activations import (
    log_softmax,
    order_with_last,
    relu,
    softmax,
    through_softmax,
)
from tfmini.ops.basic import stop_gradient
from tfmini.ops.dense import array, math
from tfmini.ops.dense.factories import either
from tfmini_core import shapes

__all__ = [
    "l2_loss",
    "log_poisson_loss",
    "sigmoid_cross_entropy_with_logits",
    "softmax_cross_entropy_with_logits",
    "softmax_cross_entropy_with_logits_v2",
    "sparse_softmax_cross_entropy_with_logits",
    "weighted_cross_entropy_with_logits",
]


def l2_loss(t: TensorLike, name: str | None = None) -> Tensor:
    """`sum(t ** 2) / 2`."""
    return build_op("L2Loss", t, name=name)


@gradient("L2Loss")
def _l2_loss_grad(op: Operation, g: Tensor) -> Tensor:
    return op.inputs[0] * g


def _require_both(labels: TensorLike, logits: TensorLike) -> None:
    if labels is None or logits is None:
        raise ValueError("a cross-entropy needs both labels= and logits=")


def _as_rows(x: Tensor) -> Tensor:
    """A matrix whose rows lie along the last axis."""
    static = x.static_shape
    if static is not None and len(static) == 2:
        return x
    return array.reshape(x, [-1, static[-1] if static and static[-1] else array.shape(x)[-1]])


def softmax_cross_entropy_with_logits_v2(
    labels: TensorLike,
    logits: TensorLike,
    axis: int | None = None,
    name: str | None = None,
    dim: int | None = None,
) -> Tensor:
    """The cross-entropy of `softmax(logits)` with distributions, which get gradients too."""
    _require_both(labels, logits)
    axis = either(axis=axis, dim=dim)
    with op_scope(name, "softmax_cross_entropy_with_logits", [logits, labels]) as scope:
        x = convert_to_tensor(logits, name="logits")
        y = math.cast(convert_to_tensor(labels, name="labels", preferred_dtype=x.dtype), x.dtype)
        order = None if axis is None else order_with_last(x, axis)
        if order is not None:
            x, y = array.transpose(x, order), array.transpose(y, order)
        rows = _as_rows(x)
        loss = build_op("SoftmaxCrossEntropyWithLogits", rows, _as_rows(y), name=scope)
        if rows is x:
            return loss
        loss = array.reshape(loss, array.shape(x)[:-1])
        loss.set_shape(x.shape[:-1])
        return loss


def softmax_cross_entropy_with_logits(
    labels: TensorLike = None,
    logits: TensorLike = None,
    dim: int = -1,
    name: str | None = None,
    axis: int | None = None,
) -> Tensor:
    """The cross-entropy of `softmax(logits)` with distributions, which are held constant."""
    _require_both(labels, logits)
    axis = either(axis=axis, dim=None if dim == -1 else dim)
    with op_scope(name, "softmax_cross_entropy_with_logits_sg", [logits, labels]) as scope:
        labels = stop_gradient(labels, name="labels_stop_gradient")
    return softmax_cross_entropy_with_logits_v2(labels, logits, axis, scope)


def sparse_softmax_cross_entropy_with_logits(
    labels: TensorLike = None, logits: TensorLike = None, name: str | None = None
) -> Tensor:
    """The cross-entropy of `softmax(logits)` with class numbers."""
    _require_both(labels, logits)
    op_type = "SparseSoftmaxCrossEntropyWithLogits"
    with op_scope(name, op_type, [labels, logits]):
        y, x = convert_to_tensor(labels), convert_to_tensor(logits)
        static = shapes.with_rank_at_least(x.static_shape, 1, "the shape of the logits")
        if not shapes.compatible(y.static_shape, static and static[:-1]):
            raise ValueError(
                f"labels must have the shape of the logits without their last axis, but these are "
                f"{shapes.show(y.static_shape)} and {shapes.show(static)}; give class numbers, "
                "or use softmax_cross_entropy_with_logits for one-hot labels"
            )
        rows = _as_rows(x)
        if rows is x:
            return build_op(op_type, x, y, name=name)
        loss = build_op(op_type, rows, array.reshape(y, [-1]), name=name)
        loss = array.reshape(loss, array.shape(y))
        loss.set_shape(y.shape)
        return loss


def _logits_grad(op: Operation, g: Tensor, g_backprop: Tensor) -> Tensor:
    """The op's second output is already the derivative of its first."""
    first_order = array.expand_dims(g, -1) * op.outputs[1]
    filler = g_backprop.op
    if filler.type == "Fill" and get_static_value(filler.inputs[1]) == 0:  # that output is unused
        return first_order
    return first_order + through_softmax(softmax(op.inputs[0]), g_backprop)


@gradient("SoftmaxCrossEntropyWithLogits", broadcasts=True)
def _cross_entropy_grad(op: Operation, g: Tensor, g_backprop: Tensor) -> tuple[Tensor, Tensor]:
    return _logits_grad(op, g, g_backprop), array.expand_dims(g, -1) * -log_softmax(op.inputs[0])


@gradient("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy_grad(op: Operation, g: Tensor, g_backprop: Tensor) -> tuple[Tensor, None]:
    return _logits_grad(op, g, g_backprop), None


def _same_shaped(logits: TensorLike, labels: TensorLike) -> tuple[Tensor, Tensor]:
    _require_both(labels, logits)
    x, z = convert_together(logits=logits, labels=labels)
    shapes.merge(x.static_shape, z.static_shape, "the shapes of the logits and the labels")
    return x, z


def sigmoid_cross_entropy_with_logits(
    labels: TensorLike = None, logits: TensorLike = None, name: str | None = None
) -> Tensor:
    """The cross-entropy of each `sigmoid(logit)` with its own probability."""
    with op_scope(name, "logistic_loss", [logits, labels]) as scope:
        x, z = _same_shaped(logits, labels)
        # Built with `where`, because the usual relu and abs give the wrong slope at exactly 0.
        zeros = array.zeros_like(x)
        positive = x >= zeros
        ramp, decay = math.where(positive, x, zeros), math.where(positive, -x, x)
        return math.add(ramp - x * z, math.log1p(math.exp(decay)), name=scope)


def weighted_cross_entropy_with_logits(
    labels: TensorLike = None,
    logits: TensorLike = None,
    pos_weight: TensorLike = None,
    name: str | None = None,
    targets: TensorLike = None,
) -> Tensor:
    """The sigmoid cross-entropy, with the positive labels' term scaled by `pos_weight`."""
    labels = either(labels=labels, targets=targets)
    with op_scope(name, "logistic_loss", [logits, labels]) as scope:
        x, z = _same_shaped(logits, labels)
        weight = 1 + (pos_weight - 1) * z
        softplus = math.log1p(math.exp(-abs(x))) + relu(-x)
        return math.add((1 - z) * x, weight * softplus, name=scope)


def log_poisson_loss(
    targets: TensorLike,
    log_input: TensorLike,
    compute_full_loss: bool = False,
    name: str | None = None,
) -> Tensor:
    """The negative log-likelihood of counts. The full loss adds Stirling's `log(targets!)`."""
    with op_scope(name, "log_poisson_loss", [log_input, targets]):
        x, z = _same_shaped(log_input, targets)
        loss = math.exp(x) - x * z
        if not compute_full_loss:
            return loss
        stirling = z * math.log(z) - z + 0.5 * math.log(2 * pi * z)
        return loss + math.where((z >= 0) & (z <= 1), array.zeros_like(z), stirling)

"""slim's training step."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tfmini import api as tf
from tfmini.framework.build import TensorLike
from tfmini.legacy.contrib.layers.optimizing import after_updates, multiplied

__all__ = ["clip_gradient_norms", "create_train_op"]

_THE_GLOBAL_STEP = object()


def clip_gradient_norms(gradients_to_variables: Iterable[Any], max_norm: TensorLike) -> list[Any]:
    """The (gradient, variable) pairs, with each gradient clipped by its own norm."""
    return [
        (g if g is None else tf.clip_by_norm(g, max_norm), v) for g, v in gradients_to_variables
    ]


def create_train_op(
    total_loss: TensorLike,
    optimizer: tf.train.Optimizer,
    global_step: Any = _THE_GLOBAL_STEP,
    update_ops: Iterable[Any] | None = None,
    variables_to_train: Sequence[tf.Variable] | None = None,
    *,
    transform_grads_fn: Callable[[list[Any]], list[Any]] | None = None,
    clip_gradient_norm: float = 0,
    gradient_multipliers: Mapping[Any, Any] | None = None,
    summarize_gradients: bool = False,
    check_numerics: bool = True,
    **options: Any,
) -> tf.Tensor:
    """The loss, which trains for one step when it is fetched. `options` go to the gradients."""
    step = tf.train.get_or_create_global_step() if global_step is _THE_GLOBAL_STEP else global_step
    loss = after_updates(total_loss, update_ops)
    found = optimizer.compute_gradients(loss, variables_to_train, **options)
    pairs = multiplied(found, gradient_multipliers)
    if clip_gradient_norm > 0:
        pairs = clip_gradient_norms(pairs, clip_gradient_norm)
    if transform_grads_fn is not None:
        pairs = transform_grads_fn(pairs)
    for gradient, variable in pairs if summarize_gradients else ():
        if gradient is not None:
            values = getattr(gradient, "values", gradient)
            tf.summary.histogram(f"{variable.op.name}_gradient", values)
    update = optimizer.apply_gradients(pairs, step)
    with tf.name_scope("train_op"):
        loss = tf.check_numerics(loss, "the loss is not finite") if check_numerics else loss
        train_op = after_updates(loss, [update])
    tf.add_to_collection(tf.GraphKeys.TRAIN_OP, train_op)
    return train_op

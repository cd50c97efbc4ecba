"""A training step in one call."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tfmini import api as tf
from tfmini.framework.build import TensorLike

__all__ = ["OPTIMIZER_CLS_NAMES", "optimize_loss"]

OPTIMIZER_CLS_NAMES: dict[str, Callable[..., tf.train.Optimizer]] = {
    "Adagrad": tf.train.AdagradOptimizer,
    "Adam": tf.train.AdamOptimizer,
    "Ftrl": tf.train.FtrlOptimizer,
    "Momentum": functools.partial(tf.train.MomentumOptimizer, momentum=0.9),
    "RMSProp": tf.train.RMSPropOptimizer,
    "SGD": tf.train.GradientDescentOptimizer,
}
_SUMMARIES = ("loss", "learning_rate", "global_gradient_norm")


def after_updates(loss: TensorLike, update_ops: Iterable[Any] | None) -> tf.Tensor:
    """The loss, once these ops have run, or by default those of UPDATE_OPS."""
    updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS) if update_ops is None else update_ops
    with tf.control_dependencies(updates):
        result: tf.Tensor = tf.identity(loss)
    return result


def multiplied(pairs: Sequence[Any], factors: Mapping[Any, Any] | None) -> list[Any]:
    """The (gradient, variable) pairs, scaled where `factors` has the variable or its name."""
    named = {getattr(key, "name", key).partition(":")[0]: n for key, n in (factors or {}).items()}
    return [
        (tf.scalar_mul(named[v.op.name], g) if g is not None and v.op.name in named else g, v)
        for g, v in pairs
    ]


def _optimizer(optimizer: Any, rate: tf.Tensor | None) -> tf.train.Optimizer:
    if isinstance(optimizer, str):
        if optimizer not in OPTIMIZER_CLS_NAMES or rate is None:
            names = ", ".join(OPTIMIZER_CLS_NAMES)
            raise ValueError(f"{optimizer!r} must be one of {names}, and needs a learning_rate")
        optimizer = OPTIMIZER_CLS_NAMES[optimizer]
    if not isinstance(optimizer, tf.train.Optimizer):
        optimizer = optimizer() if rate is None else optimizer(rate)
    made: tf.train.Optimizer = optimizer
    return made


def optimize_loss(
    loss: TensorLike,
    global_step: Any,
    learning_rate: TensorLike,
    optimizer: Any,
    *,
    gradient_multipliers: Mapping[Any, Any] | None = None,
    clip_gradients: float | Callable[[list[Any]], list[Any]] | None = None,
    learning_rate_decay_fn: Callable[[tf.Tensor, Any], tf.Tensor] | None = None,
    update_ops: Iterable[Any] | None = None,
    variables: Sequence[tf.Variable] | None = None,
    name: str | None = None,
    summaries: Sequence[str] = _SUMMARIES,
    colocate_gradients_with_ops: bool = False,
    increment_global_step: bool = True,
) -> tf.Tensor:
    """The loss, which trains for one step when it is fetched."""
    if unknown := set(summaries) - set(_SUMMARIES):
        raise NotImplementedError(f"summaries may hold {_SUMMARIES}, but not {sorted(unknown)}")
    step = tf.train.get_global_step() if global_step is None else global_step
    with tf.variable_scope(name, "OptimizeLoss", [loss]):
        loss, rate = after_updates(loss, update_ops), learning_rate
        if isinstance(rate, int | float):
            start = tf.constant_initializer(rate)
            rate = tf.get_variable("learning_rate", [], initializer=start, trainable=False)
        if rate is not None and learning_rate_decay_fn is not None:
            rate = learning_rate_decay_fn(rate, step)
        trainer = _optimizer(optimizer, rate)
        found = trainer.compute_gradients(
            loss, variables, colocate_gradients_with_ops=colocate_gradients_with_ops
        )
        pairs = multiplied(found, gradient_multipliers)
        gradients, weights = zip(*pairs)
        if "global_gradient_norm" in summaries:
            tf.summary.scalar("global_norm/gradient_norm", tf.global_norm(gradients))
        for tag, value in (("loss", loss), ("learning_rate", rate)):
            if tag in summaries and value is not None:
                tf.summary.scalar(tag, value)
        if callable(clip_gradients):
            pairs = clip_gradients(pairs)
        elif clip_gradients is not None:
            pairs = list(zip(tf.clip_by_global_norm(gradients, clip_gradients)[0], weights))
        update = trainer.apply_gradients(pairs, step if increment_global_step else None, "train")
        return after_updates(loss, [update])

"""The table of Kullback-Leibler divergences, by pair of distribution classes."""

import itertools
from collections.abc import Callable
from typing import Any, TypeVar

from tfmini.framework.build import op_scope
from tfmini.framework.tensor import Tensor
from tfmini.ops.basic import identity
from tfmini.ops.debugging.checks import Assert
from tfmini.ops.dense import math

F = TypeVar("F", bound=Callable[..., Tensor])

_FORMULAS: dict[tuple[type, type], Callable[..., Tensor]] = {}


def RegisterKL(dist_cls_a: type, dist_cls_b: type) -> Callable[[F], F]:
    """Registers `function(a, b, name)` as KL(a || b) for two classes and their subclasses."""

    def register(function: F) -> F:
        if _FORMULAS.setdefault((dist_cls_a, dist_cls_b), function) is not function:
            raise ValueError(f"KL({dist_cls_a.__name__} || {dist_cls_b.__name__}) has a formula")
        return function

    return register


def kl_divergence(
    distribution_a: Any, distribution_b: Any, allow_nan_stats: bool = True, name: str | None = None
) -> Tensor:
    """KL(a || b), for each distribution of the batch."""
    a, b = type(distribution_a), type(distribution_b)
    pairs = [pair for pair in itertools.product(a.__mro__, b.__mro__) if pair in _FORMULAS]
    if not pairs:
        raise NotImplementedError(
            f"there is no formula for KL({a.__name__} || {b.__name__}); "
            "add one with tf.distributions.RegisterKL"
        )
    nearest = min(pairs, key=lambda pair: a.__mro__.index(pair[0]) + b.__mro__.index(pair[1]))
    with op_scope(name, "KullbackLeibler", distribution_a._graph_parents):
        divergence = _FORMULAS[nearest](distribution_a, distribution_b, name=name)
        if allow_nan_stats:
            return divergence
        message = f"KL({distribution_a.name} || {distribution_b.name}) is NaN"
        check = Assert(~math.reduce_any(math.is_nan(divergence)), [message])
        with divergence.graph.control_dependencies([check]):
            result: Tensor = identity(divergence)
            return result

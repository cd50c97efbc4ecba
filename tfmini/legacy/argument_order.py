"""Cross-entropies called with the logits first, as they were before TensorFlow 1.0.

1.15 refuses such positional calls and 2.x reads them labels first, so only the alias does this.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from tfmini import api as tf
from tfmini.framework.tensor import reachable

NAMES = (
    "sigmoid_cross_entropy_with_logits",
    "softmax_cross_entropy_with_logits",
    "sparse_softmax_cross_entropy_with_logits",
)


def _is_learned(value: Any) -> bool:
    """Whether a variable feeds this value."""
    roots = [value.op] if tf.is_tensor(value) else []
    sources = reachable(roots, lambda op: (each.op for each in op.inputs))
    return any(op.type == "VariableV2" for op in sources)


def in_either_order(loss: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """`loss`, which takes as logits the one of its first two arguments that a variable feeds."""

    @functools.wraps(loss)
    def reordered(*args: Any, targets: Any = None, **kwargs: Any) -> tf.Tensor:
        if targets is not None:
            kwargs["labels"] = targets
        if len(args) == 1 and "labels" in kwargs:
            return loss(logits=args[0], **kwargs)
        if len(args) == 2 and _is_learned(args[0]) and not _is_learned(args[1]):
            return loss(logits=args[0], labels=args[1], **kwargs)
        return loss(*args, **kwargs)

    signature = inspect.signature(loss)  # for `tfmini check`, which must accept `targets` too
    old = inspect.Parameter("targets", inspect.Parameter.KEYWORD_ONLY, default=None)
    vars(reordered)["__signature__"] = signature.replace(
        parameters=[*signature.parameters.values(), old]
    )
    return reordered

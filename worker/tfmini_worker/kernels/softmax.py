"""Softmax, the losses built on it, and the other small reductions of a network."""

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.errors import InvalidArgumentError
from tfmini_worker.registry import kernel


def _shifted(logits: Array) -> Array:
    """With each row's largest at zero, so that no exponential overflows."""
    shifted: Array = logits - logits.max(axis=-1, keepdims=True, initial=-np.inf)
    return shifted


def _both_softmaxes(logits: Array) -> tuple[Array, Array]:
    """The probabilities, and their logarithms."""
    shifted = _shifted(logits)
    exponentials = np.exp(shifted)
    total = exponentials.sum(axis=-1, keepdims=True)
    exponentials /= total
    shifted -= np.log(total)
    return exponentials, shifted


@kernel("Softmax")
def softmax(logits: Array) -> Array:
    result = _shifted(logits)
    np.exp(result, out=result)
    result /= result.sum(axis=-1, keepdims=True)
    return result


@kernel("LogSoftmax")
def log_softmax(logits: Array) -> Array:
    return _both_softmaxes(logits)[1]


@kernel("SoftmaxCrossEntropyWithLogits")
def cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    logits, labels = np.broadcast_arrays(logits, labels)
    probabilities, logarithms = _both_softmaxes(logits)
    return -(labels * logarithms).sum(axis=-1), probabilities - labels


@kernel("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    classes = logits.shape[1]
    wrong = np.flatnonzero((labels < 0) | (labels >= classes))
    if wrong.size:
        raise InvalidArgumentError.of(
            f"labels[{wrong[0]}] is {labels[wrong[0]]}, which is not in [0, {classes})",
            "number the classes from 0, and give the logits one column for each",
        )
    backprop, logarithms = _both_softmaxes(logits)
    chosen = np.arange(len(labels)), labels
    backprop[chosen] -= 1
    return -logarithms[chosen], backprop


@kernel("L2Loss")
def l2_loss(t: Array) -> Array:
    return np.asarray(np.square(t).sum() / 2, t.dtype)


@kernel("BiasAddGrad")
def bias_add_grad(g: Array, *, data_format: str) -> Array:
    channel = 1 if data_format == "NCHW" else g.ndim - 1
    others = tuple(axis for axis in range(g.ndim) if axis != channel)
    # NumPy adds along leading axes one row at a time, which loses digits over a batch of images.
    wide = np.float64 if g.dtype.kind == "f" else g.dtype
    return np.asarray(g.sum(axis=others, dtype=wide), g.dtype)

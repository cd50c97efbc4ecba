"""Softmax, the losses built on it, and the other small reductions of a network."""

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.errors import InvalidArgumentError
from tfmini_worker.numerics.summation import total, widened
from tfmini_worker.registry import kernel


def _shifted(logits: Array) -> Array:
    """With each row's largest at zero, so that no exponential overflows."""
    logits = widened(logits)
    shifted: Array = logits - logits.max(axis=-1, keepdims=True, initial=-np.inf)
    return shifted


def _row_sums(x: Array) -> Array:
    return total(x, [x.ndim - 1])


def _both_softmaxes(logits: Array) -> tuple[Array, Array]:
    """The probabilities, and their logarithms."""
    shifted = _shifted(logits)
    exponentials = np.exp(shifted)
    sums = _row_sums(exponentials)
    exponentials /= sums
    shifted -= np.log(sums)
    return exponentials, shifted


@kernel("Softmax")
def softmax(logits: Array) -> Array:
    result = _shifted(logits)
    np.exp(result, out=result)
    result /= _row_sums(result)
    return np.asarray(result, logits.dtype)


@kernel("LogSoftmax")
def log_softmax(logits: Array) -> Array:
    return np.asarray(_both_softmaxes(logits)[1], logits.dtype)


@kernel("SoftmaxCrossEntropyWithLogits")
def cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    logits, labels = np.broadcast_arrays(logits, labels)
    probabilities, logarithms = _both_softmaxes(logits)
    loss = -_row_sums(labels * logarithms)[..., 0]
    return np.asarray(loss, logits.dtype), np.asarray(probabilities - labels, logits.dtype)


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
    return np.asarray(-logarithms[chosen], logits.dtype), np.asarray(backprop, logits.dtype)


@kernel("L2Loss")
def l2_loss(t: Array) -> Array:
    squares = np.square(widened(t.ravel("K")))
    return np.asarray(total(squares, [0])[0] / 2, t.dtype)


@kernel("BiasAddGrad")
def bias_add_grad(g: Array, *, data_format: str) -> Array:
    channel = 1 if data_format == "NCHW" else g.ndim - 1
    others = tuple(axis for axis in range(g.ndim) if axis != channel)
    return np.asarray(total(g, others).reshape(-1), g.dtype)

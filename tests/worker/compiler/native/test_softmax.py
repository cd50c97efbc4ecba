import numpy as np
import pytest

from tests.support.sized import either_way, run_sized
from tfmini_worker.compiler.native import softmax

SHAPES = [(0, 5), (3, 1), (9, 10), (5, 16), (300, 77), (2, 9001)]


def run(emit, is_known, logits, *arrays):
    return run_sized(lambda f, _, *rest: emit(f, *rest), is_known, logits.shape, logits, *arrays)


def logits_and_logs(shape, dtype=np.float32):
    """The second row holds a NaN, and the third a class that is ruled out."""
    logits = np.random.default_rng(0).normal(100, 3, shape).astype(dtype)
    logits[1:2, -1], logits[2:3, 1:2] = np.nan, -np.inf
    shifted = logits.astype(np.float64) - logits.max(1, keepdims=True)
    return logits, shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


@either_way
@pytest.mark.parametrize("shape", SHAPES)
def test_softmax(cpu, shape, is_known):
    logits, logs = logits_and_logs(shape)
    result = run(softmax.emit_softmax, is_known, logits, np.ones_like(logits))[-1]
    np.testing.assert_allclose(result, np.exp(logs), rtol=3e-6)


@either_way
@pytest.mark.parametrize("shape", SHAPES)
def test_log_softmax_of_doubles(shape, is_known):
    logits, logs = logits_and_logs(shape, np.float64)
    result = run(softmax.emit_log_softmax, is_known, logits, np.ones_like(logits))[-1]
    np.testing.assert_allclose(result, logs, rtol=1e-13, atol=1e-14)


@either_way
@pytest.mark.parametrize("shape", SHAPES)
def test_cross_entropies(shape, is_known):
    logits, logs = logits_and_logs(shape)
    rng, outputs = np.random.default_rng(1), (np.ones(shape[0], np.float32), np.ones_like(logits))
    labels = rng.dirichlet(np.ones(shape[1]), shape[0]).astype(np.float32)
    *_, loss, backprop = run(softmax.emit_cross_entropy, is_known, logits, labels, *outputs)
    np.testing.assert_allclose(loss, -(labels * logs).sum(1), rtol=3e-6)
    np.testing.assert_allclose(backprop, np.exp(logs) - labels, atol=1e-6)

    classes = rng.integers(0, shape[1], shape[0], np.int32)
    chosen = classes[:, None] == np.arange(shape[1])
    failed, *_, loss, backprop = run(
        softmax.emit_sparse_cross_entropy, is_known, logits, classes, *outputs
    )
    assert not failed
    np.testing.assert_allclose(loss, -logs[chosen], rtol=3e-6, atol=1e-6)
    np.testing.assert_allclose(backprop, np.exp(logs) - chosen, atol=1e-6)


@pytest.mark.parametrize("label", [-1, 4, 1 << 40])
def test_a_label_that_is_no_class_fails(label):
    logits = np.zeros((2, 4), np.float32)
    arrays = np.array([0, label]), np.zeros(2, np.float32), logits
    assert run(softmax.emit_sparse_cross_entropy, False, logits, *arrays)[0]


@either_way
def test_a_long_row_keeps_its_digits(is_known):
    logits = np.full((1, 3_000_000), -2.3, np.float32)
    logits[0, 0] = 0
    result = run(softmax.emit_softmax, is_known, logits, np.ones_like(logits))[-1]
    np.testing.assert_allclose(result.sum(dtype=np.float64), 1, rtol=4e-6)

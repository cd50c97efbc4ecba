"""Steps that fail on the GPU. Each must raise its error, change no variable, and let us go on."""

import functools
import time
from collections.abc import Callable

import numpy as np

import tfmini as tf
from benchmarks.gpu.devices import (
    Check,
    assert_ran_on_gpu,
    assert_same_bits,
    graph_on_gpu,
    open_gpu,
    read_variables,
    run_traced,
)
from tfmini_core.dtypes import Array

# Takes a layer's output and a placeholder, and returns a loss and what else to fetch.
Build = Callable[[tf.Tensor, tf.Tensor], list[tf.Tensor]]

TIMEOUT_MS = 1000
LATEST_STOP_SECONDS = 10  # other checks share the card
TOO_LONG = 2**19  # a square of this side takes a terabyte


def _fail_between_steps(
    build: Build,
    good: Array,
    bad: Array,
    error_type: type[tf.OpError],
    options: tf.RunOptions | None = None,
) -> tuple[tf.OpError, float]:
    """Returns the error that the `bad` feed gave, and the seconds that it took."""
    with graph_on_gpu():
        fed = tf.placeholder(good.dtype, [None])
        weights = tf.Variable(np.random.default_rng(0).standard_normal((4, 4), np.float32))
        loss, *others = build(tf.tanh(weights @ weights / 4), fed)
        fetches = loss, others, tf.train.MomentumOptimizer(0.1, 0.9).minimize(loss)
        # The twin takes only the good steps. Reading the variables before the bad one instead
        # would leave a copy on the host, which could hide the loss of a donated buffer.
        with open_gpu() as session, open_gpu() as twin:

            def take_a_good_step() -> None:
                for each in (session, twin):
                    assert_ran_on_gpu(run_traced(each, fetches, {fed: good})[1])

            for each in (session, twin):
                each.run(tf.global_variables_initializer())
            take_a_good_step()
            take_a_good_step()
            start = time.monotonic()
            try:
                session.run(fetches, {fed: bad}, options)
            except error_type as error:
                outcome = error, time.monotonic() - start
            else:
                raise AssertionError(f"the step did not raise {error_type.__name__}")
            assert_same_bits(read_variables(session), read_variables(twin), "the step changed")
            take_a_good_step()
            assert_same_bits(read_variables(session), read_variables(twin), "the next step differs")
    return outcome


def failed_check(build: Build, good: Array, bad: Array) -> None:
    error, _ = _fail_between_steps(build, good, bad, tf.errors.InvalidArgumentError)
    assert "culprit" in error.message, f"the error does not name the node: {error.message}"


def _look_up(x: tf.Tensor, rows: tf.Tensor) -> list[tf.Tensor]:
    return [tf.reduce_sum(tf.gather(x, rows, name="culprit"))]


def _check_numerics(x: tf.Tensor, scale: tf.Tensor) -> list[tf.Tensor]:
    return [tf.reduce_sum(tf.check_numerics(x * scale, "not finite", name="culprit"))]


def _assert(x: tf.Tensor, scale: tf.Tensor) -> list[tf.Tensor]:
    with tf.control_dependencies([tf.Assert(tf.reduce_all(scale > 0), [scale], name="culprit")]):
        return [tf.reduce_sum(x * scale)]


def timeout() -> str:
    def build(x: tf.Tensor, stride: tf.Tensor) -> list[tf.Tensor]:
        _, y = tf.while_loop(
            lambda total, y: total < 5,
            lambda total, y: (total + tf.reduce_sum(stride), tf.tanh(y @ x)),
            (0.0, x),
            back_prop=False,
        )
        return [tf.reduce_sum(x * tf.stop_gradient(y))]

    options, error_type = tf.RunOptions(timeout_in_ms=TIMEOUT_MS), tf.errors.DeadlineExceededError
    _, seconds = _fail_between_steps(
        build, np.array([1], np.float32), np.array([0], np.float32), error_type, options
    )
    note = f"a timeout of {TIMEOUT_MS / 1000:g} s ended the loop after {seconds:.2f} s"
    assert seconds < LATEST_STOP_SECONDS, note
    return note


def out_of_memory() -> None:
    def build(x: tf.Tensor, side: tf.Tensor) -> list[tf.Tensor]:
        square = tf.multiply(side[:, None], side * x[0, 0], name="culprit")
        return [tf.reduce_sum(x) * square[0, 0], square]  # fetched, or XLA would never store it

    good, bad = np.ones(4, np.float32), np.ones(TOO_LONG, np.float32)
    error, _ = _fail_between_steps(build, good, bad, tf.errors.ResourceExhaustedError)
    is_clear = error.op is not None and str(TOO_LONG) in error.message.replace(",", "")
    assert is_clear, f"the error lacks the node or its size: {error.message}"


ONE = np.array([1], np.float32)
CHECKS: dict[str, Check] = {
    "fault/out_of_memory": out_of_memory,
    "fault/timeout": timeout,
    "fault/bad_index": functools.partial(
        failed_check, _look_up, np.array([3], np.int32), np.array([4], np.int32)
    ),
    "fault/check_numerics": functools.partial(failed_check, _check_numerics, ONE, ONE * np.inf),
    "fault/assert": functools.partial(failed_check, _assert, ONE, -ONE),
}

"""Learning rates that fall as the global step rises. Each has the dtype of its starting rate."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from math import pi

from tfmini.framework.build import TensorLike, convert_to_tensor, convert_together, op_scope
from tfmini.framework.tensor import Tensor
from tfmini.ops.basic import identity
from tfmini.ops.dense import math, random
from tfmini_core import dtypes

__all__ = [
    "cosine_decay",
    "cosine_decay_restarts",
    "exponential_decay",
    "inverse_time_decay",
    "linear_cosine_decay",
    "natural_exp_decay",
    "noisy_linear_cosine_decay",
    "piecewise_constant",
    "piecewise_constant_decay",
    "polynomial_decay",
]


@contextmanager
def _schedule(
    name: str | None, default_name: str, rate: TensorLike, step: TensorLike, *others: TensorLike
) -> Iterator[tuple[str, list[Tensor]]]:
    """The name for the last op, and the arguments as tensors of the rate's dtype."""
    if step is None:
        raise ValueError(f"{default_name} needs a global_step; see get_or_create_global_step")
    with op_scope(name, default_name, [rate, step, *others]) as scope:
        rate = convert_to_tensor(rate, name="learning_rate")
        yield scope, [rate, *(math.cast(each, rate.dtype.base_dtype) for each in (step, *others))]


def _periods(step: Tensor, length: Tensor, staircase: bool) -> Tensor:
    return math.floor(step / length) if staircase else step / length


def _half_cosine(fraction: Tensor) -> Tensor:
    """Falls from 1 to 0 as `fraction` goes from 0 to 1."""
    return 0.5 * (1.0 + math.cos(pi * fraction))


def exponential_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    decay_rate: TensorLike,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """learning_rate * decay_rate ** (global_step / decay_steps)."""
    given = learning_rate, global_step, decay_steps, decay_rate
    with _schedule(name, "ExponentialDecay", *given) as (scope, (rate, step, length, factor)):
        return math.multiply(rate, factor ** _periods(step, length, staircase), scope)


def natural_exp_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    decay_rate: TensorLike,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """learning_rate * exp(-decay_rate * global_step / decay_steps)."""
    factor = math.exp(math.negative(decay_rate))
    return exponential_decay(learning_rate, global_step, decay_steps, factor, staircase, name)


def inverse_time_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    decay_rate: TensorLike,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """learning_rate / (1 + decay_rate * global_step / decay_steps)."""
    given = learning_rate, global_step, decay_steps, decay_rate
    with _schedule(name, "InverseTimeDecay", *given) as (scope, (rate, step, length, factor)):
        return math.realdiv(rate, 1.0 + factor * _periods(step, length, staircase), scope)


def polynomial_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    end_learning_rate: TensorLike = 0.0001,
    power: TensorLike = 1.0,
    cycle: bool = False,
    name: str | None = None,
) -> Tensor:
    """Reaches `end_learning_rate` at `decay_steps` or, with `cycle`, at each multiple of it."""
    given = learning_rate, global_step, decay_steps, end_learning_rate, power
    with _schedule(name, "PolynomialDecay", *given) as (scope, (rate, step, length, end, exponent)):
        if cycle:
            length *= math.maximum(math.ceil(step / length), 1.0)
        else:
            step = math.minimum(step, length)
        return math.add((rate - end) * (1.0 - step / length) ** exponent, end, scope)


def cosine_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    alpha: TensorLike = 0.0,
    name: str | None = None,
) -> Tensor:
    """Follows half a cosine down to `alpha * learning_rate`, and stays there."""
    given = learning_rate, global_step, decay_steps, alpha
    with _schedule(name, "CosineDecay", *given) as (scope, (rate, step, length, floor)):
        wave = _half_cosine(math.minimum(step, length) / length)
        return math.multiply(rate, (1.0 - floor) * wave + floor, scope)


def cosine_decay_restarts(
    learning_rate: TensorLike,
    global_step: TensorLike,
    first_decay_steps: TensorLike,
    t_mul: TensorLike = 2.0,
    m_mul: TensorLike = 1.0,
    alpha: TensorLike = 0.0,
    name: str | None = None,
) -> Tensor:
    """Cosine decay over and over, each time `t_mul` times as long and `m_mul` times as high."""
    given = learning_rate, global_step, first_decay_steps, t_mul, m_mul, alpha
    with _schedule(name, "SGDRDecay", *given) as (scope, tensors):
        rate, step, length, stretch, height, floor = tensors
        elapsed = step / length
        # The periods' lengths are a geometric series, whose sum is undefined for a ratio of 1.
        even = math.equal(stretch, 1.0)
        ratio = stretch + math.cast(even, rate.dtype)
        restarts = math.floor(math.log(1.0 - elapsed * (1.0 - ratio)) / math.log(ratio))
        fraction = (elapsed - (1.0 - ratio**restarts) / (1.0 - ratio)) / ratio**restarts
        restarts = math.where_v2(even, math.floor(elapsed), restarts)
        fraction = math.where_v2(even, elapsed - restarts, fraction)
        wave = height**restarts * _half_cosine(fraction)
        return math.multiply(rate, (1.0 - floor) * wave + floor, scope)


def linear_cosine_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    num_periods: TensorLike = 0.5,
    alpha: TensorLike = 0.0,
    beta: TensorLike = 0.001,
    name: str | None = None,
) -> Tensor:
    """learning_rate * ((alpha + a line from 1 to 0) * a cosine wave + beta)."""
    given = learning_rate, global_step, decay_steps, num_periods, alpha, beta
    with _schedule(name, "LinearCosineDecay", *given) as (scope, tensors):
        rate, step, length, periods, lift, floor = tensors
        fraction = math.minimum(step, length) / length
        wave = _half_cosine(2.0 * periods * fraction)
        return math.multiply(rate, (lift + (1.0 - fraction)) * wave + floor, scope)


def noisy_linear_cosine_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    initial_variance: TensorLike = 1.0,
    variance_decay: TensorLike = 0.55,
    num_periods: TensorLike = 0.5,
    alpha: TensorLike = 0.0,
    beta: TensorLike = 0.001,
    name: str | None = None,
) -> Tensor:
    """`linear_cosine_decay`, with normal noise of a falling variance added to the line."""
    given = learning_rate, global_step, decay_steps, initial_variance, variance_decay, alpha
    with _schedule(name, "NoisyLinearCosineDecay", *given) as (scope, tensors):
        rate, step, length, variance, fading, lift = tensors
        stddev = math.sqrt(variance / (1.0 + math.minimum(step, length)) ** fading)
        noise = random.random_normal(stddev.shape, stddev=stddev, dtype=rate.dtype.base_dtype)
        decayed = linear_cosine_decay(rate, step, length, num_periods, lift + noise, beta)
        result: Tensor = identity(decayed, scope)
        return result


def piecewise_constant(
    x: TensorLike,
    boundaries: Sequence[TensorLike],
    values: Sequence[TensorLike],
    name: str | None = None,
) -> Tensor:
    """`values[i]` for the first `i` with `x <= boundaries[i]`, or else the last value."""
    if len(values) != len(boundaries) + 1:
        raise ValueError(
            f"{len(boundaries)} boundaries need {len(boundaries) + 1} values, not {len(values)}"
        )
    numbers = [each for each in boundaries if isinstance(each, int | float)]
    if any(earlier > later for earlier, later in pairwise(numbers)):
        raise ValueError(f"the boundaries must be in increasing order, but are {numbers}")
    with op_scope(name, "PiecewiseConstant", [x, boundaries, values]) as scope:
        x = convert_to_tensor(x)
        *earlier_values, result = convert_together(
            **{f"value_{i}": v for i, v in enumerate(values)}
        )
        for boundary, value in reversed(list(zip(boundaries, earlier_values, strict=True))):
            limit = convert_to_tensor(boundary, preferred_dtype=x.dtype)
            if (limit.dtype, x.dtype.base_dtype) == (dtypes.int32, dtypes.int64):
                limit = math.cast(limit, dtypes.int64)
            result = math.where_v2(x <= convert_to_tensor(limit, x.dtype), value, result)
        named: Tensor = identity(result, scope)
        return named


piecewise_constant_decay = piecewise_constant

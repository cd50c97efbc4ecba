"""The timed models, written by hand in JAX: one jitted step, whose state is donated.

A model takes an iterator of its weights, its running statistics and a batch. It returns the loss
and the new statistics.
"""

import functools
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax, nn

from benchmarks.gpu import timing
from benchmarks.gpu.report import Figures
from benchmarks.gpu.workers import serve
from benchmarks.speed.models import builder

Weights = Iterator[Array]
Statistics = list[Array]
Outcome = tuple[Array, Statistics]
# The initial value of each slot, and a rule that gives the new weight and slots.
Optimizer = tuple[list[int], Callable[..., tuple[Array, ...]]]
State = tuple[Array, list[Array], list[list[Array]], Statistics]  # step, weights, slots, statistics

jax.config.update("jax_default_matmul_precision", "highest")
if timing.IS_SIMULATED:
    jax.config.update("jax_platforms", "cpu")


def dense(weights: Weights, x: Array) -> Array:
    return x @ next(weights) + next(weights)


def convolve(weights: Weights, x: Array, stride: int = 1) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(
        x, next(weights), (stride, stride), "SAME", dimension_numbers=layout
    )


def max_pool(x: Array, size: int) -> Array:
    pooled: Array = lax.reduce_window(
        x, -jnp.inf, lax.max, (1, size, size, 1), (1, 2, 2, 1), "SAME"
    )
    return pooled


def cross_entropy(logits: Array, labels: Array) -> Array:
    return -jnp.take_along_axis(nn.log_softmax(logits), labels[:, None], 1).mean()


def mlp(weights: Weights, statistics: Statistics, x: Array, labels: Array) -> Outcome:
    for _ in range(2):
        x = nn.relu(dense(weights, x))
    return cross_entropy(dense(weights, x), labels), statistics


def cnn(weights: Weights, statistics: Statistics, x: Array, labels: Array) -> Outcome:
    for _ in range(2):
        x = max_pool(nn.relu(convolve(weights, x) + next(weights)), 2)
    x = nn.relu(dense(weights, x.reshape(len(x), -1)))
    return cross_entropy(dense(weights, x), labels), statistics


def lstm(weights: Weights, statistics: Statistics, xs: Array, labels: Array) -> Outcome:
    kernel, bias = next(weights), next(weights)

    def cell(state: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], None]:
        h, c = state
        i, j, f, o = jnp.split(jnp.concatenate([x, h], 1) @ kernel + bias, 4, 1)
        c = c * nn.sigmoid(f + 1) + nn.sigmoid(i) * jnp.tanh(j)
        return (jnp.tanh(c) * nn.sigmoid(o), c), None

    zeros = jnp.zeros((len(xs), len(bias) // 4))
    (h, _), _ = lax.scan(cell, (zeros, zeros), xs.swapaxes(0, 1), unroll=True)  # as the graph is
    return cross_entropy(dense(weights, h), labels), statistics


def bert_blocks(
    weights: Weights, statistics: Statistics, x: Array, lengths: Array, labels: Array
) -> Outcome:
    def layer_norm(x: Array) -> Array:
        return nn.standardize(x, epsilon=1e-6) * next(weights) + next(weights)

    batch, length, _ = x.shape
    allowed = (jnp.arange(length) < lengths[:, None])[:, None, None, :]
    for _ in range(2):
        q, k, v = (dense(weights, x).reshape(batch, length, 12, -1) for _ in range(3))
        mixed = nn.dot_product_attention(q, k, v, mask=allowed)
        x = layer_norm(x + dense(weights, mixed.reshape(x.shape)))
        x = layer_norm(x + dense(weights, nn.gelu(dense(weights, x))))
    return cross_entropy(dense(weights, jnp.tanh(dense(weights, x[:, 0]))), labels), statistics


def resnet50(
    weights: Weights, statistics: Statistics, x: Array, labels: Array, stages: list[tuple[int, int]]
) -> Outcome:
    old, new = iter(statistics), []

    def unit(x: Array, stride: int = 1) -> Array:
        x = convolve(weights, x, stride)
        mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
        new.append(0.99 * next(old) + 0.01 * jnp.stack([mean, variance]))
        return (x - mean) * (lax.rsqrt(variance + 1e-3) * next(weights)) + next(weights)

    x = max_pool(nn.relu(unit(x, 2)), 3)
    for stage, (_, blocks) in enumerate(stages):
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            shortcut = x if block else unit(x, stride)
            x = nn.relu(unit(nn.relu(unit(nn.relu(unit(x)), stride))) + shortcut)
    return cross_entropy(dense(weights, x.mean((1, 2))), labels), new


def momentum(rate: float) -> Optimizer:
    def rule(count: Array, gradient: Array, weight: Array, velocity: Array) -> tuple[Array, ...]:
        velocity = 0.9 * velocity + gradient
        return weight - rate * velocity, velocity

    return [0], rule


def rms_prop(rate: float) -> Optimizer:
    def rule(count: Array, gradient: Array, weight: Array, square: Array) -> tuple[Array, ...]:
        square = 0.9 * square + 0.1 * gradient**2
        return weight - rate * gradient * lax.rsqrt(square + 1e-10), square

    return [1], rule


def adam(rate: float, epsilon: float = 1e-08) -> Optimizer:
    def rule(
        count: Array, gradient: Array, weight: Array, mean: Array, square: Array
    ) -> tuple[Array, ...]:
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        corrected = rate * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        return weight - corrected * mean / (jnp.sqrt(square) + epsilon), mean, square

    return [0, 0], rule


def measure(name: str, small: bool, start_file: str) -> Figures:
    assert timing.IS_SIMULATED or jax.default_backend() == "gpu", "JAX sees no GPU"
    models: dict[str, tuple[Callable[..., Outcome], Optimizer]] = {
        "mlp": (mlp, adam(1e-3)),
        "cnn": (cnn, momentum(1e-3)),
        "lstm": (lstm, rms_prop(1e-2)),
        "bert_blocks": (bert_blocks, adam(2e-5, 1e-6)),
        "resnet50": (
            functools.partial(resnet50, stages=timing.resnet_stages(small)),
            momentum(1e-4),
        ),
    }
    model, (slot_values, rule) = models[name]

    @functools.partial(jax.jit, donate_argnums=0)
    def train(state: State, batch: tuple[Array, ...]) -> tuple[State, Array]:
        count, weights, slots, statistics = state
        (loss, statistics), gradients = jax.value_and_grad(
            lambda weights: model(iter(weights), statistics, *batch), has_aux=True
        )(weights)
        updated = [rule(count, *each) for each in zip(gradients, weights, *slots)]
        weights, *slots = map(list, zip(*updated))
        return (count + 1, weights, slots, statistics), loss

    weights, batches = timing.load_start(start_file)
    slots = [[np.full_like(weight, value) for weight in weights] for value in slot_values]
    normalized = [w.shape[3] for w in weights if w.ndim == 4] if name == "resnet50" else []
    statistics = [np.array([[0], [1]], np.float32).repeat(channels, 1) for channels in normalized]
    state: State = jax.device_put((np.float32(1), weights, slots, statistics))

    def step(batch: tuple[builder.Array, ...]) -> float:
        nonlocal state
        state, loss = train(state, batch)
        return float(loss)

    return timing.time_steps(step, batches, small) | {"version": jax.__version__}


if __name__ == "__main__":
    serve(measure)

"""The timed models, written by hand in JAX: one jitted step, whose state is donated.

A model takes an iterator of its weights, its running statistics and a batch. It returns the loss
and the new statistics.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import timing
from jax import lax, nn
from workers import serve

jax.config.update("jax_default_matmul_precision", "highest")
if timing.IS_SIMULATED:
    jax.config.update("jax_platforms", "cpu")


def dense(weights, x):
    return x @ next(weights) + next(weights)


def convolve(weights, x, stride=1):
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(
        x, next(weights), (stride, stride), "SAME", dimension_numbers=layout
    )


def max_pool(x, size):
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, size, size, 1), (1, 2, 2, 1), "SAME")


def cross_entropy(logits, labels):
    return -jnp.take_along_axis(nn.log_softmax(logits), labels[:, None], 1).mean()


def mlp(weights, statistics, x, labels):
    for _ in range(2):
        x = nn.relu(dense(weights, x))
    return cross_entropy(dense(weights, x), labels), statistics


def cnn(weights, statistics, x, labels):
    for _ in range(2):
        x = max_pool(nn.relu(convolve(weights, x) + next(weights)), 2)
    x = nn.relu(dense(weights, x.reshape(len(x), -1)))
    return cross_entropy(dense(weights, x), labels), statistics


def lstm(weights, statistics, xs, labels):
    kernel, bias = next(weights), next(weights)

    def cell(state, x):
        h, c = state
        i, j, f, o = jnp.split(jnp.concatenate([x, h], 1) @ kernel + bias, 4, 1)
        c = c * nn.sigmoid(f + 1) + nn.sigmoid(i) * jnp.tanh(j)
        return (jnp.tanh(c) * nn.sigmoid(o), c), None

    zeros = jnp.zeros((len(xs), len(bias) // 4))
    (h, _), _ = lax.scan(cell, (zeros, zeros), xs.swapaxes(0, 1), unroll=True)  # as the graph is
    return cross_entropy(dense(weights, h), labels), statistics


def bert_blocks(weights, statistics, x, lengths, labels):
    def layer_norm(x):
        return nn.standardize(x, epsilon=1e-6) * next(weights) + next(weights)

    batch, length, _ = x.shape
    allowed = (jnp.arange(length) < lengths[:, None])[:, None, None, :]
    for _ in range(2):
        projections = [dense(weights, x).reshape(batch, length, 12, -1) for _ in range(3)]
        mixed = nn.dot_product_attention(*projections, mask=allowed)
        x = layer_norm(x + dense(weights, mixed.reshape(x.shape)))
        x = layer_norm(x + dense(weights, nn.gelu(dense(weights, x))))
    return cross_entropy(dense(weights, jnp.tanh(dense(weights, x[:, 0]))), labels), statistics


def resnet50(weights, statistics, x, labels, stages):
    old, new = iter(statistics), []

    def unit(x, stride=1):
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


# An optimizer is the initial value of each slot, and a rule that gives the new weight and slots.


def momentum(rate):
    def rule(count, gradient, weight, velocity):
        velocity = 0.9 * velocity + gradient
        return weight - rate * velocity, velocity

    return [0], rule


def rms_prop(rate):
    def rule(count, gradient, weight, square):
        square = 0.9 * square + 0.1 * gradient**2
        return weight - rate * gradient * lax.rsqrt(square + 1e-10), square

    return [1], rule


def adam(rate, epsilon=1e-8):
    def rule(count, gradient, weight, mean, square):
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        corrected = rate * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        return weight - corrected * mean / (jnp.sqrt(square) + epsilon), mean, square

    return [0, 0], rule


def measure(name, small, start_file):
    assert timing.IS_SIMULATED or jax.default_backend() == "gpu", "JAX sees no GPU"
    model, (slot_values, rule) = {
        "mlp": (mlp, adam(1e-3)),
        "cnn": (cnn, momentum(1e-3)),
        "lstm": (lstm, rms_prop(1e-2)),
        "bert_blocks": (bert_blocks, adam(2e-5, 1e-6)),
        "resnet50": (
            functools.partial(resnet50, stages=timing.resnet_stages(small)),
            momentum(1e-4),
        ),
    }[name]

    @functools.partial(jax.jit, donate_argnums=0)
    def train(state, batch):
        count, weights, slots, statistics = state
        (loss, statistics), gradients = jax.value_and_grad(
            lambda weights: model(iter(weights), statistics, *batch), has_aux=True
        )(weights)
        updated = [rule(count, *each) for each in zip(gradients, weights, *slots)]
        weights, *slots = map(list, zip(*updated))
        return (count + 1, weights, slots, statistics), loss

    def step(batch):
        nonlocal state
        state, loss = train(state, batch)
        return float(loss)

    weights, batches = timing.load_start(start_file)
    slots = [[np.full_like(weight, value) for weight in weights] for value in slot_values]
    normalized = [w.shape[3] for w in weights if w.ndim == 4] if name == "resnet50" else []
    statistics = [np.float32([[0], [1]]).repeat(channels, 1) for channels in normalized]
    state = jax.device_put((np.float32(1), weights, slots, statistics))
    return timing.time_steps(step, batches, small) | {"version": jax.__version__}


if __name__ == "__main__":
    serve(measure)

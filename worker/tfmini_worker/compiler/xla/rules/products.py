"""Products, convolutions and pools."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import Instruction, IrTensor
from tfmini_worker.compiler.xla.rules.elements import placed
from tfmini_worker.compiler.xla.translation import Translation, Value, along, rule, take

Windows = tuple[p.Window, p.Window]


def _only_if_live(t: Translation, each: Instruction, compute: Callable[[], Value]) -> Value:
    """Unlike other primitives, products cost enough to be worth skipping with a real branch."""
    return (
        compute() if t.live is True else lax.cond(t.live, compute, lambda: t.zeros(*each.outputs))
    )


@rule(p.Dot)
def dot(t: Translation, primitive: p.Dot, each: Instruction, *factors: Value) -> Value:
    depths = itertools.cycle([-1, -2])
    factors = tuple(t.masked(x, of, axes=[next(depths)]) for x, of in zip(factors, each.inputs))
    a, b = jnp.concatenate(factors[::2], -1), jnp.concatenate(factors[1::2], -2)
    sums = np.promote_types(a.dtype, np.float32)
    return _only_if_live(
        t, each, lambda: jnp.matmul(a, b, preferred_element_type=sums).astype(a.dtype)
    )


@rule(p.Convolution)
def convolution(
    t: Translation, primitive: p.Convolution, each: Instruction, a: Value, b: Value
) -> Value:
    windows = primitive.windows

    def convolve(images: Value, filter: Value) -> Value:
        images, edges = _framed(t, images, windows, 0)
        groups = filter.shape[2] if primitive.is_depthwise else 1
        return lax.conv_general_dilated(
            images,
            filter.reshape(*filter.shape[:2], filter.shape[2] // groups, -1),
            [window.stride for window in windows],
            edges,
            rhs_dilation=[window.dilation for window in windows],
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            feature_group_count=groups,
        )[:, : t.padded.of(windows[0].outputs), : t.padded.of(windows[1].outputs)]

    def compute() -> Value:
        if primitive.part == "output":
            return convolve(a, b)
        is_for_images = primitive.part == "input gradient"
        linear = (lambda x: convolve(x, a)) if is_for_images else (lambda x: convolve(a, x))
        return _transposed(t, linear, each.outputs[0], b)

    axes = range(0 if primitive.part == "filter gradient" else 1, 3)
    a, b = (t.masked(x, tensor, axes=axes) for x, tensor in zip((a, b), each.inputs))
    return _only_if_live(t, each, compute) if a.size and b.size else t.zeros(*each.outputs)


@rule(p.Pool)
def pool(t: Translation, primitive: p.Pool, each: Instruction, x: Value, *rest: Value) -> Value:
    windows = primitive.windows
    x = t.masked(x, each.inputs[0], 0 if primitive.is_average else -np.inf, (1, 2))
    if not primitive.is_average:
        if primitive.part == "output":
            return _slid(t, x, windows, -np.inf, lax.max)
        return _to_maxima(t, windows, x, t.masked(rest[0], each.inputs[1], axes=(1, 2)))
    rows, columns = (_taps(t, window)[1].sum(1) for window in windows)
    counts = jnp.maximum(rows[:, None, None] * columns[:, None], 1).astype(x.dtype)
    if primitive.part == "output":
        return _slid(t, x, windows, 0, lax.add) / counts
    return _transposed(t, lambda x: _slid(t, x, windows, 0, lax.add), each.outputs[0], x / counts)


def _transposed(t: Translation, linear: Callable[[Value], Value], of: IrTensor, g: Value) -> Value:
    return jax.vjp(linear, t.zeros(of))[1](g)[0]


def _span(window: p.Window) -> int:
    return (window.taps - 1) * window.dilation + 1


def _framed(
    t: Translation, images: Value, windows: Windows, fill: float
) -> tuple[Value, list[tuple[int, int]]]:
    """The images, shifted by any padding that is not a constant, and the edges left to add."""
    starts = [0 if isinstance(window.padding, int) else window.padding for window in windows]
    reaches = [(t.padded.of(each.outputs) - 1) * each.stride + _span(each) for each in windows]
    if starts != [0, 0]:
        shape = (len(images), *reaches, images.shape[3])
        images = placed(t, images, fill, (0, *starts, 0), (1,) * 4, shape)
    befores = [window.padding if isinstance(window.padding, int) else 0 for window in windows]
    axes = zip(befores, reaches, images.shape[1:])
    return images, [(before, max(reach - before - size, 0)) for before, reach, size in axes]


def _slid(
    t: Translation, images: Value, windows: Windows, start: float, combine: Callable[..., Value]
) -> Value:
    images, edges = _framed(t, images, windows, start)
    taps, strides = zip(*((window.taps, window.stride) for window in windows))
    layout = (1, *taps, 1), (1, *strides, 1), ((0, 0), *edges, (0, 0))
    slid = lax.reduce_window(images, np.array(start, images.dtype), combine, *layout)
    return slid[:, : t.padded.of(windows[0].outputs), : t.padded.of(windows[1].outputs)]


def _taps(t: Translation, window: p.Window) -> tuple[Value, Value]:
    """The input that each tap of each output reads, and whether there is one."""
    firsts = jnp.arange(t.padded.of(window.outputs)) * window.stride - t.size(window.padding)
    inputs = (firsts[:, None] + jnp.arange(window.taps)).astype(np.int32)
    return inputs, (inputs >= 0) & (inputs < t.size(window.inputs))


def _to_maxima(t: Translation, windows: Windows, images: Value, g: Value) -> Value:
    """Max pooling's gradient, gathered by each pixel, as XLA's own is not deterministic."""
    (rows, has_row), (columns, has_column) = (_taps(t, window) for window in windows)
    patches = take(take(images, columns, 2), rows, 1)  # [batch, row, tap, column, tap, channel]
    is_inside = has_row[:, :, None, None, None] & has_column[:, :, None]
    numbers = rows[:, :, None, None, None] * images.shape[2] + columns[:, :, None]
    peaks = jnp.where(is_inside, patches, -np.inf).max((2, 4), keepdims=True)
    is_peak = is_inside & ((patches == peaks) | (patches != patches))
    winners = jnp.where(is_peak, numbers, np.iinfo(np.int32).max).min((2, 4))
    pixels = jnp.arange(math.prod(images.shape[1:3]), dtype=np.int32).reshape(*images.shape[1:3], 1)
    total = jnp.zeros_like(images)
    around = (_covering(t, window, size) for window, size in zip(windows, images.shape[1:]))
    for row, column in itertools.product(*around):
        winner, share = (take(take(x, column, 2), row, 1) for x in (winners, g))
        is_window = along(1, 4, row < g.shape[1]) & along(2, 4, column < g.shape[2])
        total += jnp.where(is_window & (winner == pixels), share, 0)
    return total


def _covering(t: Translation, window: p.Window, length: int) -> Sequence[Value]:
    """Vectors that name, among them, every window that covers each input."""
    reach = jnp.arange(length) + t.size(window.padding) - window.taps
    first = jnp.maximum(reach // window.stride + 1, 0)
    count = min(-(-window.taps // window.stride), t.padded.of(window.outputs))
    return [first + offset for offset in range(count)]

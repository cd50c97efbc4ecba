"""Convolutions and pooling, against sums over explicit taps."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from tests.support.native import (
    assert_computes,
    at_run_time,
    run,
    whole_numbers,
    workspace,
    workspace_in,
)
from tfmini_worker.compiler.native import conv, conv_filter, depthwise, pooling
from tfmini_worker.compiler.native.conv import Conv
from tfmini_worker.compiler.native.pooling import PoolSpec
from tfmini_worker.compiler.native.types import F32, F64
from tfmini_worker.compiler.native.window import WindowAxis


def axis(inputs, window, stride=1, dilation=1, before=0, after=0):
    outputs = (inputs + before + after - (window - 1) * dilation - 1) // stride + 1
    return WindowAxis(inputs, outputs, window, stride, dilation, before)


def along(a):
    for output, tap in itertools.product(range(a.outputs), range(a.window)):
        if 0 <= (source := output * a.stride + tap * a.dilation - a.padding) < a.inputs:
            yield output, tap, source


def taps(spec):
    """(output pixel, tap, input pixel) wherever the input is not padding, taps in row order."""
    for (y, i, top), (x, j, left) in itertools.product(along(spec.rows), along(spec.columns)):
        yield np.s_[:, y, x], (i, j), np.s_[:, top, left]


def images_and_gradient(spec, inputs, outputs):
    dtype = f"float{spec.element.bits}"
    return (
        whole_numbers((spec.batch, spec.rows.inputs, spec.columns.inputs, inputs), dtype),
        whole_numbers((spec.batch, spec.rows.outputs, spec.columns.outputs, outputs), dtype, 1),
    )


def hidden(f, spec, names):
    """`spec`, with the sizes of those `names` known only at run time."""

    def hide(owner, *fields):
        return {name: at_run_time(f, getattr(owner, name)) for name in fields if name in names}

    rows, columns = (
        replace(each, **hide(each, "inputs", "outputs", "padding"))
        for each in (spec.rows, spec.columns)
    )
    return replace(spec, rows=rows, columns=columns, **hide(spec, "batch"))


def checker(names):
    def check(emit, spec, inputs, expected, fused=False):
        def emit_hidden(f, *operands):
            emit(f, hidden(f, spec, names), *operands)

        assert_computes(emit_hidden, inputs, expected, True, fused)

    return check


SIZES = ("batch", "inputs", "outputs", "padding")


@pytest.fixture(params=[(), SIZES], ids=["constant", "run-time"])
def check(request):
    return checker(request.param)


SAME_3, SAME_5 = axis(9, 3, 1, 1, 1, 1), axis(14, 5, 1, 1, 2, 2)
CONVOLUTIONS = [
    (Conv(F32, 13, SAME_5, SAME_5, 11, 37), True),  # tiles across images
    (Conv(F32, 1, axis(5, 3, 1, 1, 1, 1), axis(601, 4, 1, 1, 1, 2), 9, 20), False),
    (Conv(F32, 9, SAME_3, SAME_5, 1, 32), False),
    (Conv(F32, 2, axis(20, 7, 2, 1, 2, 3), axis(41, 3, 2, 1, 0, 1), 3, 21), True),
    (Conv(F64, 3, axis(17, 3, 2, 2, 2, 2), axis(30, 3, 3, 2, 1, 0), 5, 7), True),
    (Conv(F32, 2, axis(8, 1, 3), axis(9, 2, 4), 17, 1), False),  # inputs that no window reads
    (Conv(F64, 2, axis(2, 2, 1, 1, 3, 3), axis(3, 2, 1, 5, 4, 4), 2, 3), False),  # all padding
    (Conv(F32, 3, axis(5, 1), axis(6, 1), 10, 18), True),
    (Conv(F32, 2, SAME_3, axis(11, 4, 1, 1, 0, 2), 35, 2), True),  # thin, and mirrored
    (Conv(F64, 2, axis(4, 2, 1, 1, 3, 0), axis(5, 2, 1, 1, 4, 3), 17, 1), False),
    (Conv(F32, 0, SAME_3, SAME_5, 3, 20), True),
    (Conv(F32, 7, axis(3, 3, 1, 1, 1, 1), axis(3, 3, 1, 1, 1, 1), 250, 70), True),
]


def check_convolution(check, spec, fused):
    x, dy = images_and_gradient(spec, spec.in_channels, spec.out_channels)
    shape = (spec.rows.window, spec.columns.window, spec.in_channels, spec.out_channels)
    w = whole_numbers(shape, x.dtype)
    y, dx, dw = map(np.zeros_like, (dy, x, w))
    for output, tap, source in taps(spec):
        y[output] += x[source] @ w[tap]
        dx[source] += dy[output] @ w[tap].T
        dw[tap] += x[source].T @ dy[output]
    check(conv.emit_conv, spec, [x, w], y, fused)
    check(conv.emit_conv_input_gradient, spec, [w, dy], dx, fused)
    check(conv_filter.emit_conv_filter_gradient, spec, [x, dy], dw, fused)


@pytest.mark.parametrize(("spec", "fused"), CONVOLUTIONS)
def test_convolution_and_gradients(cpu, check, spec, fused):
    check_convolution(check, spec, fused)


@pytest.mark.parametrize("name", SIZES)
def test_any_one_size_may_be_known_only_at_run_time(name):
    spec = Conv(F32, 6, axis(7, 3, 2, 1, 1, 1), axis(10, 3, 1, 1, 1, 1), 5, 16)
    check_convolution(checker([name]), spec, True)


def test_a_pointwise_convolution_of_run_time_sizes_is_a_product():
    def check(emit, spec, inputs, expected, fused):
        def emit_hidden(f, *operands):
            batch, height, width = (at_run_time(f, size) for size in (3, 5, 6))
            axes = {"rows": WindowAxis(height, height, 1), "columns": WindowAxis(width, width, 1)}
            pointwise = replace(spec, batch=batch, **axes)
            assert pointwise.is_pointwise
            emit(f, pointwise, *operands)

        assert_computes(emit_hidden, inputs, expected, True, fused)

    check_convolution(check, Conv(F32, 3, axis(5, 1), axis(6, 1), 10, 18), True)


@pytest.mark.parametrize(
    "emit", [conv_filter.emit_conv_filter_gradient, depthwise.emit_depthwise_filter_gradient]
)
@pytest.mark.parametrize("names", [(), SIZES], ids=["constant", "run-time"])
def test_a_filter_gradient_over_many_pixels_keeps_its_digits(emit, names):
    spec = Conv(F32, 2, axis(700, 1), axis(1500, 1), 1, 1)
    x = np.full((2, 700, 1500, 1), 0.1, np.float32)  # added one by one, several percent off

    def emit_hidden(f, images, gradient, result, memory):
        emit(f, hidden(f, spec, names), images, gradient, result, workspace_in(f, memory))

    result = run(emit_hidden, x, np.ones_like(x), np.zeros(1, np.float32), workspace())[2]
    np.testing.assert_allclose(result, x.sum(dtype=np.float64), rtol=2e-5)


@pytest.mark.parametrize(("inputs", "outputs"), [(2, 19), (33, 2)], ids=["plain", "mirrored"])
def test_padding_makes_no_nan_of_an_infinity(check, inputs, outputs):
    spec = Conv(F32, 2, SAME_3, SAME_5, inputs, outputs)
    x, dy = (np.abs(each) + 1 for each in images_and_gradient(spec, inputs, outputs))
    x[0, 3, -1, 0], dy[1, 4, 0, 1] = np.inf, np.inf
    dw = np.zeros((3, 5, inputs, outputs), np.float32)
    for output, tap, source in taps(spec):
        dw[tap] += (x[source][:, :, None] * dy[output][:, None]).sum(axis=0)
    assert not np.isnan(dw).any()
    check(conv_filter.emit_conv_filter_gradient, spec, [x, dy], dw)


@pytest.mark.parametrize("window", [1, 2, 3, 5])
def test_walks_reach_exactly_the_taps_inside(window):
    for inputs, stride, dilation, before, after in itertools.product(
        (1, 4, 13), (1, 2, 3, 4), (1, 2, 3, 6), (0, 1, 7), (0, 2, 25)
    ):
        a = axis(inputs, window, stride, dilation, before, after)
        if a.outputs < 1:
            continue
        pairs = set(along(a))
        for walk, expected in (a.forward(), pairs), (a.backward(), {p[::-1] for p in pairs}):
            reaches = [walk.at(position) for position in range(walk.positions)]
            assert expected == {
                (position, tap + i * walk.tap_step, source + i * walk.source_step)
                for position, (source, tap, count) in enumerate(reaches)
                for i in range(count)
            }
            for position, (source, tap, count) in enumerate(reaches):
                run = reaches[position :: walk.period][: walk.run_length(position)]
                assert len(run) == walk.run_length(position) > 0
                assert run == [(source + i * walk.advance, tap, count) for i in range(len(run))]


@pytest.mark.parametrize(
    ("spec", "fused"),
    [
        (Conv(F32, 5, SAME_3, SAME_5, 75, 75), True),
        (Conv(F64, 2, axis(17, 3, 2, 2, 2, 2), axis(9, 2, 3), 11, 33), True),
        (Conv(F32, 2, axis(6, 2), SAME_3, 3, 33), False),
        (Conv(F32, 0, SAME_3, SAME_3, 4, 4), False),
    ],
)
def test_depthwise_convolution_and_gradients(cpu, check, spec, fused):
    x, dy = images_and_gradient(spec, spec.in_channels, spec.out_channels)
    multiplier = spec.out_channels // spec.in_channels
    shape = (spec.rows.window, spec.columns.window, spec.in_channels, multiplier)
    w = whole_numbers(shape, x.dtype)
    y, dx, dw = map(np.zeros_like, (dy, x, w))
    for output, tap, source in taps(spec):
        part = dy[output].reshape(spec.batch, spec.in_channels, multiplier)
        y[output] += (x[source][..., None] * w[tap]).reshape(spec.batch, spec.out_channels)
        dx[source] += (part * w[tap]).sum(axis=2)
        dw[tap] += (part * x[source][..., None]).sum(axis=0)
    check(depthwise.emit_depthwise, spec, [x, w], y, fused)
    check(depthwise.emit_depthwise_input_gradient, spec, [w, dy], dx, fused)
    check(depthwise.emit_depthwise_filter_gradient, spec, [x, dy], dw, fused)


POOLS = [
    (PoolSpec(F32, 9, axis(14, 2, 2), axis(14, 2, 2), 43), True),
    (PoolSpec(F64, 2, axis(9, 3, 2, 1, 1, 1), axis(7, 2, 1, 1, 0, 1), 3), False),
    (PoolSpec(F32, 1, axis(18, 17), axis(41, 17, 20), 1), False),  # more taps than a byte counts
]


@pytest.mark.parametrize(("spec", "fused"), POOLS)
def test_max_pooling_sends_the_gradient_to_the_first_maximum(cpu, check, spec, fused):
    x, dy = images_and_gradient(spec, spec.channels, spec.channels)
    x[0, :3, :3, 0], x[0, -2, 4:6, -1], x[-1, -2, 16 % x.shape[2]] = -np.inf, np.nan, 9
    windows = {}
    for output, _, source in taps(spec):
        windows.setdefault(output[1:], []).append(source)
    y, dx = np.zeros_like(dy), np.zeros_like(x)
    for (row, column), sources in windows.items():
        candidates = np.stack([x[source] for source in sources])
        y[:, row, column], winners = candidates.max(axis=0), candidates.argmax(axis=0)
        for index, source in enumerate(sources):
            dx[source] += dy[:, row, column] * (winners == index)
    check(pooling.emit_max_pool, spec, [x], y, fused)
    check(pooling.emit_max_pool_gradient, spec, [x, dy], dx, fused)


@pytest.mark.parametrize(("spec", "fused"), POOLS)
def test_average_pooling_does_not_count_padding(cpu, check, spec, fused):
    x, dy = images_and_gradient(spec, spec.channels, spec.channels)
    y, sizes, dx = np.zeros_like(dy), np.zeros_like(dy), np.zeros_like(x)
    for output, _, source in taps(spec):
        y[output] += x[source]
        sizes[output] += 1
    for output, _, source in taps(spec):
        dx[source] += dy[output] / sizes[output]
    check(pooling.emit_average_pool, spec, [x], y / sizes, fused)
    check(pooling.emit_average_pool_gradient, spec, [dy], dx, fused)


def test_pools_of_no_images_touch_nothing(check):
    spec = PoolSpec(F32, 0, SAME_3, SAME_5, 5)
    x, dy = images_and_gradient(spec, 5, 5)
    check(pooling.emit_max_pool, spec, [x], dy)
    check(pooling.emit_max_pool_gradient, spec, [x, dy], x)
    check(pooling.emit_average_pool, spec, [x], dy)
    check(pooling.emit_average_pool_gradient, spec, [dy], x)

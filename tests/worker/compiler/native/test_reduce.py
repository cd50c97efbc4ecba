import numpy as np
import pytest

from tests.support import native
from tests.support.sized import either_way, run_sized
from tfmini_worker.compiler.native.reduce import Axes, emit_position, emit_reduce, emit_scan

ALONG = [(5, 0, 1), (0, 9, 1), (1, 1, 1), (37, 7, 1), (19, 16, 1), (21, 333, 1), (3, 20_001, 1)]
DOWN = [(2, 0, 3), (2, 5, 0), (3, 7, 5), (2, 300, 64), (1, 70_000, 2), (3, 40, 151)]


def run(emit, is_known, x, result):
    """`inner` stays a constant where it is 1."""
    fixed = [2] if x.shape[2] == 1 else []

    def emit_all(f, workspace, outer, size, inner, source, result):
        emit(f, workspace, Axes(outer, size, inner), source, result)

    return run_sized(emit_all, is_known, x.shape, x, result, fixed=fixed)[-1]


def reduced(kind, x, is_known):
    def emit(f, workspace, axes, source, result):
        emit_reduce(f, kind, axes, source, result, workspace)

    return run(emit, is_known, x, np.ones(x.shape[::2], x.dtype))


@either_way
@pytest.mark.parametrize("shape", ALONG + DOWN)
def test_a_sum_goes_through_its_epilogue(cpu, shape, is_known):
    x, old = native.whole_numbers(shape), native.whole_numbers(shape[::2], seed=1)
    rows, columns = (1, shape[0]) if shape[2] == 1 else shape[::2]

    def emit(f, workspace, axes, source, result):
        length = axes.outer if axes.is_along_rows else axes.inner
        epilogue = native.checking_epilogue(f, result, length)
        emit_reduce(f, "sum", axes, source, result, workspace, epilogue)

    marks = (np.arange(rows)[:, None] % 5 + np.arange(columns)).reshape(old.shape)
    np.testing.assert_array_equal(run(emit, is_known, x, old), 2 * x.sum(1) + old + marks)


def test_an_inner_size_may_turn_out_to_be_one():
    def emit(f, workspace, outer, size, inner, source, result):
        emit_reduce(f, "sum", Axes(outer, size, inner), source, result, workspace)

    x = native.whole_numbers((3, 700, 1))
    result = run_sized(emit, False, x.shape, x, np.ones((3, 1), np.float32))[-1]
    np.testing.assert_array_equal(result, x.sum(1))


@either_way
@pytest.mark.parametrize("shape", [(4, 0, 1), (4, 9000, 1), (2, 300, 19)])
def test_other_kinds(shape, is_known):
    x = np.random.default_rng(0).normal(size=shape)
    x[:1, -1:, :1] = np.nan
    small = (np.nan_to_num(x) * 20).astype(np.int8)
    for kind, data, expected in [
        ("max", x, x.max(1, initial=-np.inf)),
        ("min", small, small.min(1, initial=127)),
        ("product", small | 1, (small | 1).prod(1, dtype=np.int8)),
        ("all", small > -70, (small > -70).all(1)),
        ("any", small > 70, (small > 70).any(1)),
    ]:
        np.testing.assert_array_equal(reduced(kind, data, is_known), expected, kind)


@either_way
@pytest.mark.parametrize("shape", [(1, 3_000_000, 1), (1, 1_000_000, 2)])
def test_long_sums_keep_their_digits(shape, is_known):
    tenths = np.full(shape, 0.1, np.float32)
    np.testing.assert_allclose(reduced("sum", tenths, is_known), shape[1] / 10, rtol=5e-6)


@either_way
@pytest.mark.parametrize("shape", [(0, 3, 1), (5, 1, 1), (9, 13, 1), (3, 5003, 1), (4, 9, 21)])
@pytest.mark.parametrize(("kind", "dtype"), [("max", np.float32), ("min", np.int16)])
def test_the_first_extreme_wins(cpu, kind, dtype, shape, is_known):
    x = np.random.default_rng(0).integers(-shape[1] // 4, 1, shape).astype(dtype)
    if dtype == np.float32:
        x[:, ::3], x[:1] = np.nan, np.nan
    expected = np.nan_to_num(x, nan=-1e9).argmax(1) if kind == "max" else x.argmin(1)

    def emit(f, workspace, axes, source, result):
        emit_position(f, kind, axes, source, result)

    np.testing.assert_array_equal(run(emit, is_known, x, np.full(shape[::2], -1)), expected)


@either_way
@pytest.mark.parametrize("shape", [(2, 0, 3), (3, 9, 21), (2, 20_000, 1)])
@pytest.mark.parametrize("is_backwards", [False, True])
def test_running_totals(is_backwards, shape, is_known):
    x = np.random.default_rng(0).random(shape, np.float32)

    def emit(f, workspace, axes, source, result):
        emit_scan(f, "sum", axes, is_backwards, is_backwards, source, result)

    wide = x.astype(np.float64)
    expected = wide[:, ::-1].cumsum(1)[:, ::-1] - wide if is_backwards else wide.cumsum(1)
    np.testing.assert_allclose(run(emit, is_known, x, np.ones_like(x)), expected, rtol=5e-7)

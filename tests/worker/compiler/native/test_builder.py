import numpy as np
import pytest

from tests.support.native import run
from tfmini_worker.compiler.native.builder import STACK_LIMIT, Builder
from tfmini_worker.compiler.native.engine import load
from tfmini_worker.compiler.native.types import BOOL, F32, F64, I8, I32, I64, U8, Type


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "bool"])
@pytest.mark.parametrize("known", [True, False])
def test_chunks_touch_exactly_their_elements(cpu, dtype, known):
    def emit(f, size, source, result):
        for start, count in f.chunks(19 if known else f.load(size), 8):
            f.store(f.load(source + start, 8, count), result + start, count)

    source = (np.arange(19) % 3).astype(dtype)
    *_, result = run(emit, np.array([19]), source, np.zeros_like(source))
    np.testing.assert_array_equal(result, source)


def test_lanes_past_the_count_are_zero(cpu):
    def emit(f, source, result):
        for count in range(9):
            f.store(f.load(source + (8 - count), 8, count), result + 8 * count)

    _, result = run(emit, np.ones(8, np.float32), np.full((9, 8), 7, np.float32))
    np.testing.assert_array_equal(result, np.tri(9, 8, -1))


def test_loops_branches_and_early_return():
    f = Builder([I64], I64)
    number, steps = f.variable(f.arguments[0]), f.variable(0)
    with f.when(number.get() < 1):
        f.ret(-1)
    with f.forever() as leave:
        leave.when(number.get().eq(1))
        even, odd = f.either((number.get() % 2).eq(0))
        with even:
            number.set(number.get() // 2)
        with odd:
            number.set(3 * number.get() + 1)
        steps.set(steps.get() + 1)
    collatz = load(f.finish(steps.get()))
    assert [collatz(1, n) for n in (0, 1, 27)] == [-1, 0, 111]


@pytest.mark.parametrize("source", ["int8", "uint8", "int64", "float32", "bool"])
@pytest.mark.parametrize("result", ["int32", "uint8", "float64", "bool"])
def test_casts_agree_with_numpy(source, result):
    numbers = np.array([0, 1, 100, 3 if source == "float32" else -3]).astype(source)
    _, got = run(
        lambda f, x, y: f.store(f.cast(f.load(x, 4), Type.of(result)), y),
        numbers,
        np.zeros(4, result),
    )
    np.testing.assert_array_equal(got, numbers.astype(result))


def test_literals():
    assert (I8.literal(200), U8.literal(255), BOOL.literal(1)) == ("-56", "-1", "true")
    assert F32.literal(1e300) == F64.literal(np.inf)
    assert F32.literal(0.1) == F64.literal(np.float32(0.1))
    with pytest.raises(TypeError, match="not a value"):
        I32.literal(0.5)


def test_mistakes_are_refused_while_building():
    f = Builder([F32, I64])
    x, n = f.arguments
    with pytest.raises(TypeError, match="use `cast`"):
        x + n
    with pytest.raises(TypeError, match="no truth"):
        bool(n < 1)
    with pytest.raises(ValueError, match="another kernel"):
        Builder([]).variable(n)
    with pytest.raises(ValueError, match="scratch"):
        f.scratch(U8, STACK_LIMIT + 1)
    total = f.variable(0)
    with f.parallel(n):
        with pytest.raises(ValueError, match="variable cannot cross"):
            total.get()
        with pytest.raises(ValueError, match="cannot return"):
            f.ret()

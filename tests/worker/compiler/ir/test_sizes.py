"""Random sizes, each built twice: of symbols, and of the integers that those stand for."""

import itertools
import operator
import random

import pytest

from tfmini_worker.compiler.ir.sizes import (
    Symbol,
    by_divisibility,
    constants,
    evaluate,
    exact_quotient,
    is_nonnegative,
    maximum,
    minimum,
    symbols_of,
)

SYMBOLS = [Symbol(0), Symbol(1), Symbol(2, is_signed=True)]
a, b, signed = (symbol.size for symbol in SYMBOLS)
OPERATIONS = [
    *((each, each) for each in (operator.add, operator.sub, operator.mul)),
    (maximum, max),
    (minimum, min),
    (lambda x, y: x // maximum(y, 1), lambda x, y: x // max(y, 1)),
    (lambda x, y: x % maximum(y, 1), lambda x, y: x % max(y, 1)),
]
_rng = random.Random(0)
POINTS = [
    {symbol: _rng.randint(-most * symbol.is_signed, most) for symbol in SYMBOLS}
    for most in (1, 3, 40)
    for _ in range(8)
]
seeds = pytest.mark.parametrize("seed", range(3))


def random_size(rng, depth):
    """A size, and its value at each of the POINTS."""
    if depth and rng.random() < 0.85:
        of_sizes, of_integers = rng.choice(OPERATIONS)
        (x, xs), (y, ys) = (random_size(rng, depth - 1) for _ in range(2))
        return of_sizes(x, y), list(map(of_integers, xs, ys))
    leaf = rng.choice([*SYMBOLS, rng.randint(-3, 6), rng.randint(1, 4)])
    if isinstance(leaf, int):
        return leaf, [leaf] * len(POINTS)
    return leaf.size, [point[leaf] for point in POINTS]


def random_sizes(seed, count, depth):
    rng = random.Random(seed)
    return [random_size(rng, depth) for _ in range(count)]


@seeds
def test_arithmetic_keeps_the_value(seed):
    for size, values in random_sizes(seed, 150, depth=3):
        assert [evaluate(size, point) for point in POINTS] == values, size


@seeds
def test_what_is_proved_nonnegative_is(seed):
    sizes = [each for each in random_sizes(seed, 200, depth=3) if not isinstance(each[0], int)]
    proved = [(size, values) for size, values in sizes if is_nonnegative(size)]
    assert len(proved) > len(sizes) // 5
    for size, values in proved:
        assert min(values) >= 0, size


@seeds
def test_equal_polynomials_have_one_form(seed):
    sizes = [size for size, _ in random_sizes(seed, 90, depth=2)]
    for x, y, z in zip(sizes, sizes[1:], sizes[2:]):
        assert {(x + y) * z} == {z * y + x * z}
        assert (x * y) * z == x * (y * z)
        assert x + y - x == y
        assert maximum(x, y) == maximum(y, x)


@seeds
def test_an_exact_quotient_is_found_and_is_right(seed):
    sizes = [size for size, _ in random_sizes(seed, 90, depth=2) if size != 0]
    for x, y in itertools.pairwise(sizes):
        assert exact_quotient(x * y, y) == x
        quotient = exact_quotient(x, y)
        assert quotient is None or quotient * y == x


def test_the_forms_that_spare_a_guard():
    assert (4 * a + 7) // 2 == 2 * a + 3
    assert (a + 3) // 2 == (a + 1) // 2 + 1
    assert (a * b + b) // b == a + 1
    assert (6 * a) % 3 == 0
    assert minimum(a, a + b) == a
    assert is_nonnegative(a - minimum(a, signed))
    assert not is_nonnegative(signed)
    assert exact_quotient(a, 0) is None


def test_divisors_come_before_their_multiples():
    assert by_divisibility([2 * a * b, a * b, 4, a, 2]) == [2, 4, a, a * b, 2 * a * b]


def test_what_a_size_is_made_of():
    assert symbols_of([3, maximum(signed, 0) // (a + 1)]) == {SYMBOLS[0], SYMBOLS[2]}
    assert constants([2, a - a]) == (2, 0)
    assert constants([2, a]) is None
    assert repr(2 * a * b - b - 3) == "2*s0*s1 - s1 - 3"


def test_a_symbolic_size_is_neither_true_nor_false():
    with pytest.raises(TypeError, match="not known while compiling"):
        bool(a)

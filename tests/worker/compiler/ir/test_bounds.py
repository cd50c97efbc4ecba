import itertools
import math

import pytest

from tfmini_worker.compiler.ir.bounds import upper_bound
from tfmini_worker.compiler.ir.sizes import Symbol, evaluate, maximum, minimum

A, B = Symbol(0), Symbol(1, is_signed=True)
a, b = A.size, B.size
RANGES = {A: (0, 6), B: (-4, 4)}


@pytest.mark.parametrize(
    "size",
    [a * b, a - b, (a + 1) // 2, b // 3, a // (a + 1), maximum(a, b), minimum(a * a, 7 - b), a % 4],
    ids=str,
)
def test_no_value_exceeds_the_bound(size):
    points = itertools.product(*(range(low, high + 1) for low, high in RANGES.values()))
    greatest = max(evaluate(size, dict(zip(RANGES, point))) for point in points)
    assert greatest <= upper_bound(size, RANGES.__getitem__) < math.inf


def test_a_minimum_needs_only_one_of_its_sides():
    assert upper_bound(minimum(a, 10), lambda symbol: (0, math.inf)) == 10
    assert upper_bound(a + 1, lambda symbol: (0, math.inf)) == math.inf

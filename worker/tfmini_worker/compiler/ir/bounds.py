"""Interval analysis: an upper bound on a size, given the range of each of its symbols."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

from tfmini_worker.compiler.ir.sizes import Factor, PositivePart, Quotient, Size, Symbol, replaced

Range: TypeAlias = tuple[float, float]  # the least and the greatest, which may be infinite
Ranges: TypeAlias = Callable[[Symbol], Range]

_MAX_CASES = 4  # of `PositivePart` factors that are tried both ways


def upper_bound(size: Size, ranges: Ranges, cases: int = _MAX_CASES) -> float:
    """Splits `max(x, 0)` into its two cases, which shows that `min(s, 10)` is at most 10."""
    if isinstance(size, int):
        return size
    plain = _range_of(size, ranges)[1]
    choice = next((f for each, _ in size.terms for f in each if isinstance(f, PositivePart)), None)
    if choice is None or not cases:
        return plain
    outcomes = (replaced(size, choice, outcome) for outcome in (0, choice.operand))
    # The size equals one of the two cases. If the maximum is only subtracted, the size is also at
    # most the smaller case.
    is_taken = all(each == (choice,) and count < 0 for each, count in size.terms if choice in each)
    bounds = (upper_bound(outcome, ranges, cases - 1) for outcome in outcomes)
    return min(plain, min(bounds) if is_taken else max(bounds))


def _range_of(size: Size, ranges: Ranges) -> Range:
    if isinstance(size, int):
        return size, size
    low: float = 0
    high: float = 0
    for monomial, count in size.terms:
        term: Range = count, count
        for factor in monomial:
            corners = [a * b if a and b else 0 for a in term for b in _of_factor(factor, ranges)]
            term = min(corners), max(corners)
        low, high = low + term[0], high + term[1]
    return low, high


def _of_factor(factor: Factor, ranges: Ranges) -> Range:
    if isinstance(factor, PositivePart):
        return 0, max(upper_bound(factor.operand, ranges, 1), 0)
    if isinstance(factor, Quotient):
        divisor = max(_range_of(factor.divisor, ranges)[0], 1)
        low, high = (
            x if math.isinf(x) else x // divisor for x in _range_of(factor.dividend, ranges)
        )
        return min(low, 0), max(high, 0)
    return ranges(factor)

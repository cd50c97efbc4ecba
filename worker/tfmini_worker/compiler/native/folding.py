"""Conditions and loops that are folded while code is built, or emitted if they cannot be."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.values import Condition, Int, Value


def all_of(*conditions: Condition) -> Condition:
    if False in conditions:
        return False
    unknown = [each for each in conditions if isinstance(each, Value)]
    return functools.reduce(operator.and_, unknown) if unknown else True


def any_of(*conditions: Condition) -> Condition:
    if True in conditions:
        return True
    unknown = [each for each in conditions if isinstance(each, Value)]
    return functools.reduce(operator.or_, unknown) if unknown else False


def negated(condition: Condition) -> Condition:
    return ~condition if isinstance(condition, Value) else not condition


def equal(x: Int, y: int) -> Condition:
    return x.eq(y) if isinstance(x, Value) else x == y


def provided(f: Builder, condition: Condition) -> Iterator[None]:
    """`for _ in provided(f, condition):` is `f.when` that emits no block that cannot run."""
    if isinstance(condition, Value):
        with f.when(condition):
            yield
    elif condition:
        yield


def iterate_until(
    f: Builder, state: Sequence[Int], advance: Callable[..., tuple[Condition, Sequence[Int]]]
) -> Sequence[Int]:
    """Repeats `is_done, state = advance(*state)`, and returns the last state that was passed in."""
    while True:
        is_done, following = advance(*state)
        if isinstance(is_done, Value):
            break
        if is_done:
            return state
        state = following
    variables = [f.variable(each) for each in state]
    with f.forever() as leave:
        is_done, following = advance(*(variable.get() for variable in variables))
        leave.when(is_done)
        for variable, value in zip(variables, following):
            variable.set(value)
    return [variable.get() for variable in variables]

"""When code is bought and for which arguments, with no session and no compiler."""

import numpy as np
import pytest

from tfmini_worker.compiler import policy
from tfmini_worker.compiler.boundary.signatures import InputSignature, Matcher, concrete_types
from tfmini_worker.compiler.policy import History

SECOND = 1_000_000


def rows(count):
    return InputSignature.of([np.empty((count, 0))])


def history_of(counts, history=None):
    history = history or History()
    for count in counts:
        history = history.with_run(rows(count), 0)
    return history


def runs_until_due(work, price, history=None):
    history = history or History()
    while not policy.should_compile(history, price):
        history = history.with_run(rows(1), work)
    return history.runs


def test_dearer_code_waits_longer_and_dearer_runs_wait_less():
    assert runs_until_due(1000, 4 * SECOND) == 2 * runs_until_due(1000, 2 * SECOND)
    assert runs_until_due(1000, 4 * SECOND) == 2 * runs_until_due(2000, 4 * SECOND)


def test_a_program_that_nobody_waits_for_is_not_compiled():
    assert runs_until_due(1000, 0.2 * SECOND) == 50


@pytest.mark.parametrize(("work", "runs"), [(0.4 * SECOND, 3), (0.5 * SECOND, 2), (SECOND, 1)])
def test_three_runs_show_what_changes_unless_fewer_have_cost_the_whole_price(work, runs):
    assert runs_until_due(work, SECOND) == runs


def test_each_compilation_waits_longer_and_then_there_is_none():
    history, waits = History(), []
    for _ in range(policy.MAX_COMPILATIONS):
        waits.append(runs_until_due(1000, 1.6 * SECOND, history))
        history = history.with_compilation()
    assert waits == list(range(100, 900, 100))
    assert not policy.should_compile(history.with_run(rows(1), 1e9 * SECOND), SECOND)


@pytest.mark.parametrize("counts", [[5], [5, 5, 5], [2, 9, *[5] * 8]])
def test_shapes_that_have_held_are_compiled_exactly(counts):
    assert policy.signature_for(history_of(counts), has_failed=False) == rows(5)


@pytest.mark.parametrize("counts", [[4, 5, 5], [5, 4, 5], [2, *[5] * 7]])
def test_shapes_that_change_get_a_symbol(counts):
    assert len(policy.signature_for(history_of(counts), has_failed=False).symbols) == 1


def test_a_second_compilation_allows_for_the_first_ones_shapes_too():
    history = history_of([6] * 20, history_of([5] * 3).with_compilation())
    assert len(policy.signature_for(history, has_failed=False).symbols) == 1


def test_arguments_that_broke_a_guard_get_code_of_their_own():
    history = history_of([1], history_of([4, 5, 6]).with_compilation())
    assert policy.signature_for(history, has_failed=True) == rows(1)


@pytest.mark.parametrize("stay", [1, 7, 500])
def test_sizes_that_begin_to_change_one_after_another_take_a_compilation_each(stay):
    rng, history, matchers = np.random.default_rng(0), History(), []
    for run in range(6000):
        if run % stay == 0:
            changing = 1 + run // 2000
            args = [np.empty((*rng.integers(2, 99, changing), *[1] * (3 - changing), 0))]
        if all(matcher.bind(args, concrete_types(args)) is None for matcher in matchers):
            history = history.with_run(InputSignature.of(args), 5000)
            if policy.should_compile(history, SECOND):
                matchers.append(Matcher(policy.signature_for(history, has_failed=False)))
                history = history.with_compilation()
    assert len(matchers) == (4 if stay == 500 else 3)

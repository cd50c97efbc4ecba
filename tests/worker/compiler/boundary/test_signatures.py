"""Which arguments a signature allows for, once it has been joined with others."""

import functools

import numpy as np
import pytest

from tfmini_worker.compiler.boundary.signatures import InputSignature, Matcher, concrete_types
from tfmini_worker.state.environment import DEAD


def floats(*shapes):
    return [np.zeros(shape, np.float32) for shape in shapes]


def joined(*runs):
    return functools.reduce(InputSignature.joined, map(InputSignature.of, runs))


def bind(signature, args):
    return Matcher(signature).bind(args, concrete_types(args))


def test_one_run_allows_for_its_own_shapes_and_types_alone():
    signature = joined(floats((2, 3)))
    assert bind(signature, floats((2, 3))) == []
    for other in (floats((3, 2)), floats((2, 3, 1)), [np.zeros((2, 3))], [DEAD]):
        assert bind(signature, other) is None


def test_only_the_sizes_that_changed_become_symbols():
    signature = joined(floats((2, 3)), floats((4, 3)))
    assert [bind(signature, floats((rows, 3))) for rows in (0, 1, 77)] == [[0], [1], [77]]
    assert bind(signature, floats((2, 4))) is None
    assert bind(signature, [np.zeros((2, 3))]) is None


def test_sizes_share_a_symbol_for_as_long_as_they_have_been_equal():
    runs = [floats((2, 3), (2,)), floats((4, 3), (4,))]
    assert bind(joined(*runs), floats((9, 3), (9,))) == [9]
    assert bind(joined(*runs), floats((9, 3), (8,))) is None
    assert bind(joined(*runs, floats((5, 3), (6,))), floats((9, 3), (8,))) == [9, 8]


@pytest.mark.parametrize("other", [floats((2, 3, 4)), [np.zeros((2, 3))], [DEAD]])
def test_another_rank_or_type_starts_afresh(other):
    assert joined(floats((2, 3)), other) == InputSignature.of(other)


def test_small_integers_are_specialized_on_only_where_code_asks_for_them():
    signature = joined([np.array([2, -1])], [np.array([3, -1])])
    assert [symbol.is_signed for symbol in signature.symbols] == [True]
    assert not signature.has_constant_value(0)
    assert bind(signature, [np.array([-7, -1])]) == [-7]
    assert bind(signature, [np.array([2, 5])]) is None
    assert bind(signature.specialized_on([]), [np.array([2, 5])]) == []


@pytest.mark.parametrize(
    "runs", [[[np.arange(9)]], [floats((2,))], [[np.arange(2)], [np.arange(3)]]]
)
def test_long_real_or_resized_arguments_are_not_followed(runs):
    assert joined(*runs).values == (None,)


def test_a_join_allows_for_every_run_in_it_and_is_not_widened_by_them():
    rng = np.random.default_rng(0)
    for _ in range(200):
        runs = [
            [*floats(*rng.integers(0, 3, (2, 2))), rng.integers(-1, 2, rng.integers(1, 3))]
            for _ in range(rng.integers(1, 5))
        ]
        signature = joined(*runs)
        assert all(bind(signature, args) is not None for args in runs)
        assert len(joined(*runs, *runs).symbols) == len(signature.symbols)

import numpy as np
import pytest

from tests.support.native import at_run_time, run
from tfmini_worker.compiler.native.folding import (
    all_of,
    any_of,
    equal,
    iterate_until,
    negated,
    provided,
)
from tfmini_worker.compiler.native.values import choose


@pytest.mark.parametrize("is_known", [False, True])
def test_a_loop_settles_alike_while_building_and_at_run_time(is_known):
    def collatz(number, steps):
        following = choose(equal(number % 2, 0), number // 2, 3 * number + 1)
        return equal(number, 1), (following, steps + 1)

    def emit(f, result):
        _, steps = iterate_until(f, (27 if is_known else at_run_time(f, 27), 0), collatz)
        assert isinstance(steps, int) == is_known
        f.store(steps, result)

    assert run(emit, np.zeros(1, np.int64))[0].tolist() == [111]


def test_a_constant_that_decides_a_condition_hides_its_block():
    def emit(f, result):
        unknown = at_run_time(f, 1) > 0
        assert not list(provided(f, all_of(unknown, False)))
        assert any_of(unknown, True) is True
        for index, condition in enumerate([all_of(unknown, True), any_of(negated(unknown), False)]):
            for _ in provided(f, condition):
                f.store(1, result + index)

    assert run(emit, np.zeros(2, np.int64))[0].tolist() == [1, 0]

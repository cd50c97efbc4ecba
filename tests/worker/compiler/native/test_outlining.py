from dataclasses import dataclass

import numpy as np

from tests.support.native import at_run_time, build, run
from tfmini_worker.compiler.native.outlining import outlined
from tfmini_worker.compiler.native.types import I64


@dataclass(frozen=True)
class Line:
    slope: object
    points: tuple


@outlined
def evaluate(f, line, result, *, offset):
    for index, point in enumerate(line.points):
        f.store(line.slope * point + offset, result + index)


def test_values_become_parameters_wherever_they_are():
    def emit(f, result):
        line = Line(at_run_time(f, 3), (5, at_run_time(f, 7)))
        evaluate(f, line, result, offset=at_run_time(f, 100))

    assert run(emit, np.zeros(2, np.int64))[0].tolist() == [115, 121]


def test_calls_share_a_kernel_unless_their_constants_differ():
    def emit(f, result):
        for slope, point in [(2, 5), (3, 5), (3, 6)]:
            evaluate(f, Line(at_run_time(f, slope), (point,)), result, offset=0)

    assert len(build(emit, [np.zeros(1, np.int64)]).callees) == 2


def test_an_outlined_kernel_can_call_back_into_its_caller():
    @outlined
    def for_each(f, callback):
        with f.parallel(4) as index:
            callback(f, index)

    def emit(f, result):
        scale = at_run_time(f, 10)
        for_each(f, f.closure([I64], lambda f, index: f.store(index * scale, result + index)))

    assert run(emit, np.zeros(4, np.int64))[0].tolist() == [0, 10, 20, 30]

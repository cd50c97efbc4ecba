import numpy as np
import pytest

from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import IrTensor, Program, While
from tfmini_worker.compiler.tracing.trace import Tracer
from tfmini_worker.state.environment import Environment


class Draft(Tracer):
    """A program in the making, whose parameters are `count`, a matrix `x` and a `flag`."""

    def __init__(self):
        super().__init__(Environment("/job:test"))
        self.node, rows = "node", self.symbol()
        self.count = IrTensor(np.dtype(np.int64), ())
        self.x, self.flag = (
            IrTensor(np.dtype(np.float32), (rows.size, 3)),
            IrTensor(np.dtype(bool), ()),
        )
        self.main.parameters = self.count, self.x, self.flag
        self.add(p.ToSize(), [self.count], binds=[rows])

    def negated(self, x):
        return self.map(lambda e, x: -x, x)

    def loop(self, step, *firsts):
        """Repeats `step` while the first variable is positive."""
        inside, lasts = ([IrTensor(x.dtype, x.shape) for x in firsts] for _ in range(2))
        with self.block(inside, []) as cond:
            cond.results = (self.map(lambda e, x: x > 0, inside[0]),)
        with self.block(inside, []) as body:
            body.results = tuple(step(*inside))
        self.add(While(cond, body, ()), firsts, lasts)
        return lasts

    def program(self, *results):
        self.main.results = results
        return Program(self.main, ((),) * len(results))


@pytest.fixture
def t():
    return Draft()

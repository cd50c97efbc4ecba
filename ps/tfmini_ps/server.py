"""A parameter server: a worker whose job is to hold the state that outlasts every session.

Updates and row look-ups are ordinary ops that the master places beside their variables, so they
run here in place and only the rows that a step touches cross the network.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from tfmini_worker.service.worker import Worker
from tfmini_worker.state.variable import Variable


class Holdings(NamedTuple):
    variables: int
    bytes: int


class ParameterServer(Worker):
    def holdings(self) -> Holdings:
        """The initialized variables, which are what is lost if this task ends."""
        sizes = [
            math.prod(shape) * variable.dtype.size
            for variable in self.shared.of_kind(Variable)
            if (shape := variable.shape) is not None
        ]
        return Holdings(len(sizes), sum(sizes))

"""A list of tensors as XLA holds it: one array, with a row for every index up to its capacity."""

from typing import NamedTuple

import numpy as np

from tfmini_worker.compiler.xla.translation import Value

EMPTY, FULL, CLEARED = map(np.int8, range(3))


class PaddedList(NamedTuple):
    """XLA drops any field that nothing reads, such as the `states` of a stack."""

    length: Value
    states: Value
    shapes: Value  # a row for each place
    tensors: Value

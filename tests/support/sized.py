"""Runs a kernel whose sizes are constants, or known only at run time."""

import numpy as np
import pytest

from tests.support import native
from tfmini_worker.compiler.native.types import I64

either_way = pytest.mark.parametrize("is_known", [True, False], ids=["constant", "run-time"])


def run_sized(emit, is_known, sizes, *arrays, fixed=()):
    """Runs `emit(f, workspace, *sizes, *pointers)`; gives its result as an int, and the arrays.

    Run-time sizes are passed in memory, so that one compiled kernel serves them all. Those at the
    positions `fixed` are constants either way.
    """

    def emit_all(f, returned, numbers, memory, *pointers):
        given = [
            size if is_known or index in fixed else f.load(numbers + index)
            for index, size in enumerate(sizes)
        ]
        result = emit(f, native.workspace_in(f, memory), *given, *pointers)
        if result is not None:
            f.store(f.cast(result, I64), returned)

    extras = np.zeros(1, np.int64), np.array(sizes, np.int64), native.workspace()
    returned, _, _, *after = native.run(emit_all, *extras, *arrays)
    return int(returned[0]), *after

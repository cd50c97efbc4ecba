"""What the worker assumes of CPython: when a loan ends, and where an array's address lies."""

import sys

import numpy as np
import pytest

import tfmini as tf
from tfmini_worker.compiler.cpu.memory import Recycler
from tfmini_worker.compiler.native import driver
from tfmini_worker.compiler.native.target import current_target
from tfmini_worker.state.variable import Variable

ROUNDS = 5000  # CPython rewrites code that is hot, and may then borrow where it used to count


def test_a_variable_moves_exactly_when_one_reader_is_left():
    variable = Variable("v", tf.float32)
    variable.assign(np.zeros(4, np.float32))
    for _ in range(ROUNDS):
        address = variable.peek().ctypes.data
        variable.read()
        variable.writable()[:] = 1
        assert variable.peek().ctypes.data == address
        part = variable.read()[:1]
        variable.writable()[:] = 2
        assert part == [1]


def test_an_output_is_recycled_exactly_when_no_one_holds_it():
    recycler = Recycler((1 << 18,), np.dtype(np.uint8))
    for _ in range(ROUNDS):
        held = recycler.take()[1:]
        address = recycler.take().ctypes.data
        assert address != held.ctypes.data - 1
        assert recycler.take().ctypes.data == address


@pytest.mark.parametrize("offset", ["_TUPLE_ITEMS", "_ARRAY_DATA"])
def test_nothing_is_compiled_for_another_layout_of_objects(offset, monkeypatch):
    monkeypatch.setattr(driver, offset, getattr(driver, offset) - 8)
    with pytest.raises(RuntimeError, match="cannot find the arrays' memory"):
        driver.driver_kernel(current_target())


def test_no_graph_runs_without_the_gil(monkeypatch):
    monkeypatch.setattr(sys, "_is_gil_enabled", lambda: False, raising=False)
    with pytest.raises(tf.errors.FailedPreconditionError, match="PYTHON_GIL=1"):
        tf.Session().run(tf.constant(1))

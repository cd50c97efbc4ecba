"""Compares compiled runs with the NumPy reference, and looks at what the compiler made."""

import contextlib
from unittest import mock

import numpy as np

import tfmini as tf
from tests.support.differential import assert_same
from tests.support.runtime import open_session
from tfmini_core.graph.ir import Graph, Ref, argument
from tfmini_core.services.interfaces import StepReport
from tfmini_core.system.cancellation import Cancellation
from tfmini_worker.compiler.cpu.executable import CpuExecutable
from tfmini_worker.state.environment import Environment, Step
from tfmini_worker.tiering.tiers import make_runner


@contextlib.contextmanager
def native_calls():
    """A list that gets the CpuExecutable of each native call that succeeds."""
    calls, original = [], CpuExecutable.__call__

    def record(self, *args):
        results = original(self, *args)
        if results is not None:
            calls.append(self)
        return results

    with mock.patch.object(CpuExecutable, "__call__", record):
        yield calls


def compare(build, *args, runs=1, tolerance=None, **path):
    """Checks what `build` gives, and all variables, and returns the last run's native calls.

    `build` gets a placeholder of known rank for each array.
    """
    args = [np.asarray(arg) for arg in args]
    with tf.Graph().as_default():
        tf.set_random_seed(1)
        inputs = [tf.placeholder(arg.dtype, [None] * arg.ndim) for arg in args]
        fetches, feeds, outcomes = build(*inputs), dict(zip(inputs, args)), []
        for jit in (False, True):
            with open_session(jit=jit, **path) as session, native_calls() as calls:
                session.run(tf.global_variables_initializer())
                values = []
                for _ in range(runs):
                    calls.clear()
                    values.append(session.run(fetches, feeds))
                last = list(calls)
                values.append(session.run(tf.global_variables()))
            outcomes.append([value for value in tf.nest.flatten(values) if value is not None])
    for index, (want, got) in enumerate(zip(*outcomes, strict=True)):
        assert_same(got, want, f"value {index}", tolerance)
    return last


def run_node(node, args, jit):
    """The first output of one node, run without a client or a master."""
    types = node.schema.input_dtypes(node.attrs)
    nodes = [argument(f"x{index}", index, dtype) for index, dtype in enumerate(types)]
    nodes.append(node._replace(inputs=tuple(Ref(each.name) for each in nodes)))
    graph = Graph({each.name: each for each in nodes}, (Ref(node.name),))
    step = Step(Cancellation(), StepReport())
    (result,) = make_runner(graph, Environment("/job:test", jit=jit))(args, step)
    assert step.report.compiled_nodes == [node.name] * jit
    return result


def kernel_count(calls):
    """Of a step that is one native call."""
    (call,) = calls
    return len(call.kernel_nodes)


def compare_runs(fetches, feeds, native=True, tolerance=1e-4):
    """Checks each run, and then all variables, against the NumPy kernels.

    With `native`, each run must be a single call of compiled code. Gives the set of that code.
    """
    outcomes, used = [], set()
    for jit in (False, True):
        with open_session(jit=jit) as session, native_calls() as calls:
            session.run(tf.global_variables_initializer())
            values = []
            for index, feed in enumerate(feeds):
                calls.clear()
                values.append(session.run(fetches, feed))
                used.update(calls)
                assert not (jit and native) or len(calls) == 1, f"{len(calls)} calls in run {index}"
            values.append(session.run(tf.global_variables()))
        outcomes.append([value for value in tf.nest.flatten(values) if value is not None])
    for index, (want, got) in enumerate(zip(*outcomes, strict=True)):
        assert_same(got, want, f"value {index}", tolerance)
    return used

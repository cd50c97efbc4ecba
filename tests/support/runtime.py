"""Sessions that take a chosen path through the runtime."""

import contextlib
import itertools
import os
from unittest import mock

import tfmini as tf
from tfmini.sessions import assembly, targets
from tfmini_core.graph.devices import is_gpu, task_name
from tfmini_worker.compiler.tracing.lowering import NATIVE_TYPES, runs_on_gpu, why_not_lowered

TASKS = [task_name("worker", 0), task_name("worker", 1), task_name("ps", 0)]
_CLUSTER = "test://cluster"
# The master removes the first few, and the compiler takes the others only when they fold.
_MAY_VANISH = {"Identity", "StopGradient", "PreventGradient", "DynamicStitch", "ListDiff"}
# The last has an input that must be the result of another, which resized arguments are not.
_NEVER_ALONE = {"Switch", "Merge", "While", "MaxPoolGrad"}


def spread_over_tasks():
    """A device function that sends each op to another task than the last, unless it names one."""
    turns = itertools.cycle(TASKS)
    return lambda op: op.device or next(turns)


@contextlib.contextmanager
def open_session(graph=None, optimize=True, jit=False, on_cluster=False, on_gpu=False, **config):
    """`on_cluster` gives the TASKS, each with a worker of its own in this process.

    With `jit=None`, code is compiled once it is hot, as it is for users. `on_gpu` gives each
    task two simulated GPUs.
    """
    config = tf.ConfigProto(**config)
    if not optimize:
        config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    with (
        mock.patch.dict(os.environ, TFMINI_JIT="" if jit is None else str(int(jit))),
        mock.patch.dict(os.environ, {"TFMINI_GPU": "simulate"} if on_gpu else {}),
        mock.patch.dict(targets.IN_PROCESS),
    ):
        if on_cluster:
            targets.IN_PROCESS[_CLUSTER] = assembly.in_process_master(TASKS)
        with tf.Session(_CLUSTER if on_cluster else "", graph, config) as session:
            yield session


def traced():
    """Arguments for `session.run`."""
    options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    return {"options": options, "run_metadata": tf.RunMetadata()}


def ran_on_gpu(metadata):
    """The names of those nodes of a traced step."""
    devices = (each for each in metadata.step_stats.dev_stats if is_gpu(each.device))
    return {node.node_name for each in devices for node in each.node_stats}


def assert_compiled(graph, outputs, metadata, op_types):
    """Some node of each of these op types ran compiled.

    By default, the types of the outputs' own ops, where the compiler has a lowering for them and
    they read a feed: the master folds the others before any worker sees them.
    """
    if op_types is None:
        op_types = {x.op.type for x in outputs if _should_compile(x.op)}
    ran = {op.type for name in metadata.compiled_nodes if (op := graph.find_op(name))}
    assert ran.issuperset(op_types), f"of {op_types}, only these ran compiled: {ran}"


def assert_ran_on_gpu(graph, outputs, metadata, op_types):
    """As `assert_compiled`, but a GPU takes other types, and no strings."""
    fed = {x.op for x in outputs if _is_fed(x.op)}
    ops = fed if op_types is None else [x for x in graph.get_operations() if x.type in op_types]
    wanted = {op.type for op in ops if runs_on_gpu(op.to_node())}
    ran = {op.type for name in ran_on_gpu(metadata) if (op := graph.find_op(name))}
    assert ran.issuperset(wanted), f"of {wanted}, only these ran on the GPU: {ran}"


def _is_fed(op):
    return op.type not in _MAY_VANISH and any(x.op.type == "Placeholder" for x in op.inputs)


def _should_compile(op):
    return _is_fed(op) and _has_lowering(op)


def can_run_alone(op):
    """Whether it takes only numbers that can be fetched, and has a lowering."""
    takes_numbers = all(x.dtype in NATIVE_TYPES for x in (*op.inputs, *op.outputs))
    is_plain = op.graph.is_fetchable(op) and op.type not in _NEVER_ALONE
    return bool(op.inputs and op.outputs) and takes_numbers and is_plain and _has_lowering(op)


def _has_lowering(op):
    return not why_not_lowered(op.to_node())

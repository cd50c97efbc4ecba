"""Sessions that take a chosen path through the runtime."""

import contextlib
import itertools
import os
from unittest import mock

import tfmini as tf
from tfmini import assembly
from tfmini.client import targets
from tfmini_core.devices import task_name
from tfmini_worker.compiler.tracing.lowering import NATIVE_TYPES, why_not_lowered

TASKS = [task_name("worker", 0), task_name("worker", 1), task_name("ps", 0)]
# The master removes the first few, and the compiler takes the others only when they fold.
_MAY_VANISH = {"Identity", "StopGradient", "PreventGradient", "DynamicStitch", "ListDiff"}
# The last has an input that must be the result of another, which resized arguments are not.
_NEVER_ALONE = {"Switch", "Merge", "While", "MaxPoolGrad"}


def spread_over_tasks():
    """A device function that sends each op to another task than the last, unless it names one."""
    turns = itertools.cycle(TASKS)
    return lambda op: op.device or next(turns)


@contextlib.contextmanager
def open_session(graph=None, optimize=True, jit=False, on_cluster=False, **config):
    """`on_cluster` gives the TASKS, each with a worker of its own in this process.

    With `jit=None`, code is compiled once it is hot, as it is for users.
    """
    config = tf.ConfigProto(**config)
    if not optimize:
        config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    masters = {"test://cluster": assembly.in_process_master(TASKS)} if on_cluster else {}
    with (
        mock.patch.dict(os.environ, TFMINI_JIT="" if jit is None else str(int(jit))),
        mock.patch.dict(targets.IN_PROCESS, masters),
        tf.Session(next(iter(masters), ""), graph, config) as session,
    ):
        yield session


def assert_compiled(graph, outputs, metadata, op_types):
    """Some node of each of these op types ran compiled.

    By default, the types of the outputs' own ops, where the compiler has a lowering for them and
    they read a feed: the master folds the others before any worker sees them.
    """
    if op_types is None:
        op_types = {x.op.type for x in outputs if _should_compile(x.op)}
    ran = {op.type for name in metadata.compiled_nodes if (op := graph.find_op(name))}
    assert ran.issuperset(op_types), f"of {op_types}, only these ran compiled: {ran}"


def _should_compile(op):
    is_fed = any(x.op.type == "Placeholder" for x in op.inputs)
    return is_fed and op.type not in _MAY_VANISH and _has_lowering(op)


def can_run_alone(op):
    """Whether it takes only numbers that can be fetched, and has a lowering."""
    takes_numbers = all(x.dtype in NATIVE_TYPES for x in (*op.inputs, *op.outputs))
    is_plain = op.graph.is_fetchable(op) and op.type not in _NEVER_ALONE
    return bool(op.inputs and op.outputs) and takes_numbers and is_plain and _has_lowering(op)


def _has_lowering(op):
    return not why_not_lowered(op.to_node())

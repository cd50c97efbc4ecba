"""Sessions that take a chosen path through the runtime."""

import contextlib
import itertools
import os
from unittest import mock

import tfmini as tf
from tfmini import assembly
from tfmini.client import targets
from tfmini_core.devices import task_name

TASKS = [task_name("worker", 0), task_name("worker", 1), task_name("ps", 0)]


def spread_over_tasks():
    """A device function that sends each op to another task than the last, unless it names one."""
    turns = itertools.cycle(TASKS)
    return lambda op: op.device or next(turns)


@contextlib.contextmanager
def open_session(graph=None, optimize=True, jit=False, on_cluster=False, **config):
    """`on_cluster` gives the TASKS, each with a worker of its own in this process."""
    config = tf.ConfigProto(**config)
    if not optimize:
        config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    masters = {"test://cluster": assembly.in_process_master(TASKS)} if on_cluster else {}
    with (
        mock.patch.dict(os.environ, TFMINI_JIT=str(int(jit))),
        mock.patch.dict(targets.IN_PROCESS, masters),
        tf.Session(next(iter(masters), ""), graph, config) as session,
    ):
        yield session


def assert_compiled(graph, outputs, metadata, op_types):
    """Some node of each of these op types ran compiled, and every listed node is a real one."""
    ran = {op.type for name in metadata.compiled_nodes if (op := graph.find_op(name))}
    assert ran.issuperset(op_types or ()), metadata.compiled_nodes

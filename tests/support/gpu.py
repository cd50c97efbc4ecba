"""Compares runs on a simulated GPU with the NumPy reference, and looks at what XLA was asked."""

import contextlib
from unittest import mock

import numpy as np

import tfmini as tf
from tests.support.differential import assert_all_same
from tests.support.runtime import open_session, ran_on_gpu, traced
from tests.support.symbolic import poisoned_padding
from tfmini_worker.compiler.xla.function import XlaFunction

_MESSAGES = ("_Send", "_Recv", "_SOURCE")


def gpu_session(**options):
    """As a user would have it, who sets no TFMINI_JIT."""
    return open_session(on_gpu=True, **{"jit": None, **options})


@contextlib.contextmanager
def compilations():
    """A list that gets each XlaFunction that is made."""
    made, original = [], XlaFunction.__init__

    def record(self, *args, **kwargs):
        original(self, *args, **kwargs)
        made.append(self)

    with mock.patch.object(XlaFunction, "__init__", record):
        yield made


def left_to_cpu(metadata):
    """The types of the nodes that a traced step computed elsewhere than on a GPU."""
    on_gpu = ran_on_gpu(metadata)
    nodes = (node for each in metadata.step_stats.dev_stats for node in each.node_stats)
    types = {
        node.timeline_label.partition(" = ")[2].partition("(")[0]
        for node in nodes
        if node.node_name not in on_gpu and node.node_name not in _MESSAGES
    }
    return types.difference(_MESSAGES)


def compare_on_gpu(build, *steps, on_cpu=(), tolerance=None):
    """Checks each step's results and the variables after all, and returns the compilations.

    A step is a list of arrays. Only nodes of the types `on_cpu` may stay off the GPU.
    """
    steps = [[np.asarray(x) for x in step] for step in steps]
    with tf.Graph().as_default():
        tf.set_random_seed(1)
        inputs = [tf.placeholder(x.dtype, _common_shape(steps, i)) for i, x in enumerate(steps[0])]
        fetches, outcomes = build(*inputs), []
        for on_gpu in (False, True):
            session = open_session(jit=on_gpu, on_gpu=on_gpu)
            with session as session, poisoned_padding(1), compilations() as made:
                session.run(tf.global_variables_initializer())
                made.clear()
                values = []
                for step in steps:
                    options = traced()
                    values.append(session.run(fetches, dict(zip(inputs, step)), **options))
                    assert not on_gpu or left_to_cpu(options["run_metadata"]) <= set(on_cpu)
                functions = list(made)
                values.append(session.run(tf.global_variables()))
            outcomes.append([value for value in tf.nest.flatten(values) if value is not None])
    assert_all_same(*outcomes[::-1], tolerance=tolerance)
    return functions


def _common_shape(steps, index):
    return [min(x) if len(set(x)) == 1 else None for x in zip(*(s[index].shape for s in steps))]

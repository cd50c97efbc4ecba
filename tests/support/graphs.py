"""Looking at what the master makes of a graph."""

from functools import partial

import tfmini as tf
from tests.support.runtime import TASKS
from tfmini_core.cluster.gpus import GpuInfo, TaskGpus
from tfmini_core.services.interfaces import SessionOptions, Signature
from tfmini_master.planner import Planner
from tfmini_worker.compiler.tracing.lowering import runs_on_gpu
from tfmini_worker.executor import evaluate
from tfmini_worker.state.environment import Environment

WORKER, OTHER_WORKER, PS = TASKS


def stages(fetches, feeds=(), gpus=0, **options):
    """The default graph after each pass, by the pass's name, and each part, by its task.

    Each task has `gpus` cards.
    """
    devices = [f"{task}/device:CPU:0" for task in TASKS]
    folding = partial(evaluate, env=Environment(WORKER))
    planner = Planner(devices, SessionOptions(**options), folding, runs_on_gpu)
    graph = tf.get_default_graph()
    planner.extend(graph.nodes_since(0))
    elements = [graph.as_graph_element(fetch) for fetch in tf.nest.flatten(fetches)]
    signature = Signature(
        [tensor.wire_ref for tensor in feeds],
        [each.wire_ref for each in elements if isinstance(each, tf.Tensor)],
        [each.name for each in elements if isinstance(each, tf.Operation)],
    )
    seen = {}
    draft = planner.draft(signature, seen.__setitem__)
    cards = TaskGpus((GpuInfo(1 << 30, ""),) * gpus)
    planner.finish(draft, dict.fromkeys(draft.tasks, cards), seen.__setitem__)
    return seen


def of_type(graph, op_type):
    return [node for node in graph.walk() if node.op == op_type]


def op_types(graph):
    return sorted(node.op for node in graph.walk())

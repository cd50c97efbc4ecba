"""Turns the queue ops that SyncReplicasOptimizer builds into the barrier's own ops.

A client's graph may hold only TensorFlow's ops, so that TensorFlow can run it too. There the
barrier is two queues of step numbers, and each node's attribute `_role` says what it stands for.
Stored graphs have those attributes, so their names and values must not change.
"""

from tfmini_core.errors import InvalidArgumentError
from tfmini_core.graph.ir import Graph, Node
from tfmini_core.graph.validation import check_inputs
from tfmini_core.schema import find_schema
from tfmini_master.passes.builders import make

_PRIVATE_OPS = {
    ("FIFOQueueV2", "barrier"): "_Barrier",
    ("QueueEnqueueV2", "report"): "_BarrierReport",
    ("QueueDequeueV2", "next_step"): "_BarrierNextStep",
    ("QueueSizeV2", "depart"): "_BarrierDepart",
    ("QueueDequeueManyV2", "quorum"): "_BarrierQuorum",
    ("QueueEnqueueManyV2", "finish_round"): "_BarrierFinishRound",
    ("QueueEnqueueManyV2", "head_start"): "_BarrierInitTokens",
    ("QueueEnqueueV2", "advance"): "_BarrierAdvance",
    ("QueueEnqueueV2", "reset"): "_BarrierReset",
    ("QueueSizeV2", "count"): "_BarrierCount",
    ("QueueDequeueV2", "describe"): "_BarrierDescribe",
    ("QueueCloseV2", "end"): "_BarrierEnd",
    ("AccumulatorSetGlobalStep", "reset"): "_AccumulatorReset",
    ("ResourceAccumulatorSetGlobalStep", "reset"): "_ResourceAccumulatorReset",
}
# Each attribute of those ops, and the attribute of the client's node that gives it.
_SOURCES = {
    "container": "container",
    "shared_name": "_barrier",
    "needed": "_needed",
    "replicas": "_replicas",
    "replica": "_replica",
}


def rewrite_barriers(graph: Graph) -> Graph:
    """Keeps each node's name and outputs, so whatever uses or fetches it needs no change."""
    graph = graph.with_bodies(rewrite_barriers)
    marked = {node.name: _rewritten(node, graph) for node in graph if "_role" in node.attrs}
    return graph.with_nodes(marked.get(node.name, node) for node in graph) if marked else graph


def _rewritten(node: Node, graph: Graph) -> Node:
    op = _PRIVATE_OPS.get((node.op, str(node.attrs["_role"])))
    if op is None:
        return node
    schema = find_schema(op)
    inputs = node.inputs[: len(schema.inputs)]  # the barrier knows how many make a quorum
    attrs = {key: node.attrs[_SOURCES[key]] for key in schema.attrs if _SOURCES[key] in node.attrs}
    fix = "build the graph with tf.train.SyncReplicasOptimizer"
    try:
        private = make(node.name, op, inputs, node, **attrs)._replace(controls=node.controls)
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError.at(node, f"as a part of a barrier, {error}", fix) from None
    if private.dtypes != node.dtypes:
        raise InvalidArgumentError.at(node, "its outputs do not fit its part in a barrier", fix)
    check_inputs(private, graph.nodes)
    return private

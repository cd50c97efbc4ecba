"""The stages of a plan, to and from the messages in which a master shows them to a client."""

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.graph.ir import Graph
from tfmini_core.proto.master_pb2 import PlanStage
from tfmini_core.proto.tensor_pb2 import TensorProto
from tfmini_core.services.interfaces import Stage
from tfmini_core.wire import codec, graph_codec

LARGEST_SHOWN = 1024  # elements of a constant; a larger one keeps only its type and its shape


def encode_stage(stage: Stage) -> PlanStage:
    return PlanStage(name=stage.name, graph=graph_codec.encode_graph(stage.graph, _encode_briefly))


def _encode_briefly(value: Array, into: TensorProto) -> None:
    if value.size > LARGEST_SHOWN:
        value = np.broadcast_to(value.flat[:1].reshape(()), value.shape)
    codec.encode_tensor(value, into)


def decode_stage(message: PlanStage) -> Stage:
    """Keeps the nodes' order as it is, because the early stages still have their loops' cycles."""
    nodes = graph_codec.decode_nodes(message.graph)
    results = tuple(node.inputs[0] for node in nodes if node.op == "_Retval")
    kept = {node.name: node for node in nodes if node.op != "_Retval"}
    return Stage(message.name, Graph(kept, results))

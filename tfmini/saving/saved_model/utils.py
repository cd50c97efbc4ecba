"""How a signature names a tensor."""

from typing import Any

from tfmini.framework.defaults import get_default_graph
from tfmini.framework.graph import Graph
from tfmini.ops.sparse.tensor import SparseTensor
from tfmini.variables.slices import with_scope
from tfmini_core.proto.meta_graph_pb2 import TensorInfo
from tfmini_core.wire.codec import encode_shape

__all__ = ["build_tensor_info", "get_tensor_from_tensor_info"]


def build_tensor_info(tensor: Any) -> TensorInfo:
    """The name, dtype and shape of a tensor, a variable or a SparseTensor."""
    info = TensorInfo(
        dtype=tensor.dtype.as_datatype_enum, tensor_shape=encode_shape(tensor.shape.static)
    )
    if isinstance(tensor, SparseTensor):
        info.coo_sparse.indices_tensor_name = tensor.indices.name
        info.coo_sparse.values_tensor_name = tensor.values.name
        info.coo_sparse.dense_shape_tensor_name = tensor.dense_shape.name
    else:
        info.name = tensor.name
    return info


def get_tensor_from_tensor_info(
    tensor_info: TensorInfo, graph: Graph | None = None, import_scope: str | None = None
) -> Any:
    """The tensor or SparseTensor that `tensor_info` names."""
    graph = graph or get_default_graph()
    sparse = tensor_info.coo_sparse
    match tensor_info.WhichOneof("encoding"):
        case "name":
            return graph.get_tensor_by_name(with_scope(tensor_info.name, import_scope))
        case "coo_sparse":
            names = (
                sparse.indices_tensor_name,
                sparse.values_tensor_name,
                sparse.dense_shape_tensor_name,
            )
            return SparseTensor(
                *(graph.get_tensor_by_name(with_scope(n, import_scope)) for n in names)
            )
    raise ValueError("the TensorInfo names no tensor; make it with build_tensor_info")

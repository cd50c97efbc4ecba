"""The protocol messages that programs build and read."""

from typing import Any

from tfmini.framework.build import constant
from tfmini.framework.graph import Graph
from tfmini_core.dtypes import Array
from tfmini_core.proto.config_pb2 import (
    ConfigProto,
    GPUOptions,
    GraphOptions,
    OptimizerOptions,
    RunMetadata,
    RunOptions,
)
from tfmini_core.proto.graph_pb2 import AttrValue, GraphDef, NameAttrList, NodeDef
from tfmini_core.proto.meta_graph_pb2 import MetaGraphDef, TensorInfo
from tfmini_core.proto.tensor_pb2 import TensorProto
from tfmini_core.wire.codec import decode_tensor, encode_tensor

__all__ = [
    "AttrValue",
    "ConfigProto",
    "GPUOptions",
    "GraphDef",
    "GraphOptions",
    "MetaGraphDef",
    "NameAttrList",
    "NodeDef",
    "OptimizerOptions",
    "RunMetadata",
    "RunOptions",
    "TensorInfo",
    "make_ndarray",
    "make_tensor_proto",
]


def make_tensor_proto(
    values: Any, dtype: Any = None, shape: Any = None, verify_shape: bool = False
) -> TensorProto:
    """The message for what `tf.constant` would hold."""
    with Graph().as_default():
        return encode_tensor(constant(values, dtype, shape, None, verify_shape).op.attrs["value"])


def make_ndarray(tensor: TensorProto) -> Array:
    return decode_tensor(tensor).copy()

"""Nodes and graphs to and from GraphDef.

A Graph that is an attribute's value travels as a FunctionDef in the library. Decoding checks each
node against its schema and fills in the defaults.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tfmini_core.dtypes import Array, DType
from tfmini_core.errors import InvalidArgumentError, OpError
from tfmini_core.graph.ir import (
    Graph,
    Node,
    Ref,
    argument,
    forward_predecessors,
    topological,
    unique,
)
from tfmini_core.graph.validation import checked_nodes
from tfmini_core.proto.graph_pb2 import AttrValue, FunctionDef, GraphDef, NodeDef
from tfmini_core.proto.tensor_pb2 import TensorProto
from tfmini_core.schema import find_schema
from tfmini_core.shapes import ShapeAttr
from tfmini_core.system import limits
from tfmini_core.wire import codec

PRODUCER_VERSION = 134  # TensorFlow 1.15's

_SCALAR_FIELDS = {bool: "b", int: "i", float: "f"}


# How a constant gets into its message and out again. A link has its own way, with no 2 GB limit.
EncodeTensor: TypeAlias = Callable[[Array, TensorProto], object]
DecodeTensor: TypeAlias = Callable[[TensorProto], Array]


def encode_nodes(nodes: Iterable[Node], tensor: EncodeTensor = codec.encode_tensor) -> GraphDef:
    encoder = _Encoder(tensor)
    for node in nodes:
        encoder.node(node, encoder.graph_def.node.add())
    return encoder.graph_def


def encode_node(node: Node) -> NodeDef:
    return encode_nodes([node]).node[0]


def encode_graph(graph: Graph, tensor: EncodeTensor = codec.encode_tensor) -> GraphDef:
    """One task's part. Its results become `_Retval` nodes, and all its nodes are to be run."""
    results = (
        Node(
            f"_result_{index}",
            "_Retval",
            (ref,),
            {"T": graph.dtype(ref), "index": index},
            device=graph.nodes[ref.node].device,
        )
        for index, ref in enumerate(graph.results)
    )
    return encode_nodes([*graph, *results], tensor)


def decode_nodes(graph_def: GraphDef, tensor: DecodeTensor = codec.decode_tensor) -> list[Node]:
    limits.GRAPH_NODES.check(len(graph_def.node), "the graph has")
    decoder = _Decoder(graph_def.library.function, tensor)
    return [decoder.node(node_def) for node_def in graph_def.node]


def decode_graph(graph_def: GraphDef, tensor: DecodeTensor = codec.decode_tensor) -> Graph:
    """The inverse of `encode_graph`."""
    nodes = checked_nodes(decode_nodes(graph_def, tensor))
    returns = sorted(
        (n for n in nodes.values() if n.op == "_Retval"), key=lambda n: n.attrs["index"]
    )
    ordered = {node.name: node for node in topological(nodes) if node.op != "_Retval"}
    return Graph(ordered, tuple(node.inputs[0] for node in returns), tuple(ordered))


class _Encoder:
    def __init__(self, tensor: EncodeTensor) -> None:
        self._tensor = tensor
        self.graph_def = GraphDef()
        self.graph_def.versions.producer = PRODUCER_VERSION
        self._function_names: dict[Graph, str] = {}

    def node(self, node: Node, into: NodeDef, inputs: Sequence[str] | None = None) -> None:
        into.name, into.op, into.device, into.origin = node.name, node.op, node.device, node.origin
        if inputs is None:
            inputs = [str(ref) if ref.port else ref.node for ref in node.inputs]
        into.input.extend([*inputs, *(f"^{name}" for name in node.controls)])
        into.after.extend(node.after)
        for name, value in node.attrs.items():
            if isinstance(value, tuple):
                self._list(value, into.attr[name].list)
            else:
                self._attr(value, into.attr[name])

    def _attr(self, value: Any, into: AttrValue) -> None:
        if isinstance(value, np.ndarray):
            self._tensor(value, into.tensor)
        elif isinstance(value, ShapeAttr):
            into.shape.CopyFrom(codec.encode_shape(value.dims))
        elif isinstance(value, Graph):
            into.func.name = self._function(value)
        else:
            setattr(into, *_scalar(value))

    def _list(self, values: tuple[Any, ...], into: AttrValue.ListValue) -> None:
        into.SetInParent()
        for value in values:
            if isinstance(value, np.ndarray):
                self._tensor(value, into.tensor.add())
            elif isinstance(value, ShapeAttr):
                into.shape.append(codec.encode_shape(value.dims))
            elif isinstance(value, Graph):
                into.func.add(name=self._function(value))
            else:
                field, item = _scalar(value)
                getattr(into, field).append(item)

    def _function(self, graph: Graph) -> str:
        if graph in self._function_names:
            return self._function_names[graph]
        name = re.sub(r"\W", "_", graph.name or "function", flags=re.ASCII)
        if name in self._function_names.values():
            name = f"{name}_{len(self._function_names)}"
        self._function_names[graph] = name
        function = FunctionDef()
        function.signature.name = name
        function.signature.is_stateful = any(not n.schema.pure and n.op != "_Arg" for n in graph)
        for node in graph.args:
            function.signature.input_arg.add(name=node.name, type=node.attrs["T"].as_datatype_enum)
        for node in graph:
            if node.op != "_Arg":
                self.node(
                    node, function.node_def.add(), [_in_function(graph, r) for r in node.inputs]
                )
        for index, ref in enumerate(graph.results):
            dtype: Any = graph.dtype(ref).as_datatype_enum
            function.signature.output_arg.add(name=f"result_{index}", type=dtype)
            function.ret[f"result_{index}"] = _in_function(graph, ref)
        for index, target in enumerate(graph.targets):
            function.signature.control_output.append(f"target_{index}")
            function.control_ret[f"target_{index}"] = target
        self.graph_def.library.function.append(function)
        return name


def _scalar(value: Any) -> tuple[str, Any]:
    if isinstance(value, DType):
        return "type", value.as_datatype_enum
    if isinstance(value, str):
        return "s", value.encode(errors="surrogateescape")
    return _SCALAR_FIELDS[type(value)], value


def _in_function(graph: Graph, ref: Ref) -> str:
    """Inside a FunctionDef, a tensor is written `node:output_name:index`."""
    node, index = graph.nodes[ref.node], ref.port
    if node.op == "_Arg":
        return node.name
    for port in node.schema.outputs:
        count = len(port.dtypes(node.attrs))
        if index < count:
            return f"{node.name}:{port.name}:{index}"
        index -= count
    raise IndexError(f"{node.label} has no output {ref.port}")


class _Decoder:
    def __init__(self, library: Iterable[FunctionDef], tensor: DecodeTensor) -> None:
        self._tensor = tensor
        self._library = {function.signature.name: function for function in library}
        self._functions: dict[str, Graph] = {}
        self._open: list[str] = []

    def node(self, node_def: NodeDef) -> Node:
        names = list(node_def.input)
        node = Node(
            node_def.name,
            node_def.op,
            tuple(Ref.parse(name) for name in names if not name.startswith("^")),
            controls=unique(name[1:] for name in names if name.startswith("^")),
            device=node_def.device,
            origin=node_def.origin,
            after=tuple(node_def.after),
        )
        try:
            schema = find_schema(node.op)
            given = {name: self._attr(node_def.attr[name]) for name in sorted(node_def.attr)}
            return node._replace(attrs=schema.complete_attrs(given))
        except OpError as error:
            raise error.located(node) from None
        except (TypeError, ValueError) as error:
            raise InvalidArgumentError.at(node, str(error), "correct the GraphDef") from None

    def _attr(self, attr: AttrValue) -> Any:
        field = attr.WhichOneof("value")
        if field == "list":
            listed = attr.list.ListFields()
            return tuple(self._item(each.name, item) for each, items in listed for item in items)
        if field is None or field == "placeholder":
            raise ValueError("an attribute has no value")
        return self._item(field, getattr(attr, field))

    def _item(self, field: str, value: Any) -> Any:
        match field:
            case "s":
                return value.decode(errors="surrogateescape")
            case "type":
                return codec.decode_dtype(value)
            case "shape":
                return ShapeAttr(codec.decode_shape(value))
            case "tensor":
                return self._tensor(value)
            case "func":
                return self._function(value.name)
        return value

    def _function(self, name: str) -> Graph:
        if name not in self._functions:
            if name not in self._library:
                raise ValueError(f"the function '{name}' is not in the graph's library")
            if name in self._open:
                raise ValueError(f"the function '{name}' calls itself")
            limits.NESTING.check(len(self._open) + 1, f"the function '{name}' is nested")
            self._open.append(name)
            self._functions[name] = self._parse_function(self._library[name])
            self._open.pop()
        return self._functions[name]

    def _parse_function(self, function: FunctionDef) -> Graph:
        signature = function.signature
        args = [
            argument(arg.name, index, codec.decode_dtype(arg.type))
            for index, arg in enumerate(signature.input_arg)
        ]
        body = [self.node(node_def) for node_def in function.node_def]
        by_name = {node.name: node for node in body}
        body = [
            node._replace(inputs=tuple(_from_function(by_name, ref) for ref in node.inputs))
            for node in body
        ]
        results = tuple(
            _from_function(by_name, Ref.parse(function.ret.get(arg.name, "")))
            for arg in signature.output_arg
        )
        targets = tuple(function.control_ret.get(name, "") for name in signature.control_output)
        nodes = checked_nodes([*args, *body])
        for node, port in (*results, *(Ref(name, -1) for name in targets)):
            if node not in nodes or port >= len(nodes[node].dtypes):
                raise ValueError(f"the function '{signature.name}' returns the unknown '{node}'")
        ordered = topological(nodes, predecessors=lambda node: forward_predecessors(nodes, node))
        return Graph({node.name: node for node in ordered}, results, targets, signature.name)


def _from_function(nodes: Mapping[str, Node], ref: Ref) -> Ref:
    name, _, output = ref.node.partition(":")
    if not output:
        return ref
    offset = 0
    for port in nodes[name].schema.outputs if name in nodes else ():
        if port.name == output:
            return Ref(name, offset + ref.port)
        offset += len(port.dtypes(nodes[name].attrs))
    raise ValueError(f"a function uses '{ref}', which none of its nodes gives")

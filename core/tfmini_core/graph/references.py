"""Rewrites TensorFlow's resource variables as reference variables, the one kind a worker has."""

from __future__ import annotations

import numpy as np

from tfmini_core import dtypes, shapes
from tfmini_core.dtypes import Array
from tfmini_core.errors import InvalidArgumentError, UnimplementedError
from tfmini_core.graph.ir import Graph, Node, Ref
from tfmini_core.graph.validation import check_inputs
from tfmini_core.schema import find_schema

# The ops that hand a reference variable on, each with the op that does so for any other tensor.
PLAIN_FORMS = {"RefIdentity": "Identity", "RefSwitch": "Switch", "RefEnter": "Enter"}
_PASSING_ON = {plain: op for op, plain in PLAIN_FORMS.items()}


def with_reference_variables(graph: Graph) -> Graph:
    """Keeps every node's name. Raises UnimplementedError if a handle goes where no variable can."""
    if not any(node.schema.reference_form for node in graph):
        return graph
    variables: dict[str, Node] = {}  # by the name of each node that gives a variable's handle
    nodes: dict[str, Node] = {}
    for node in graph:
        variable = variables.get(node.inputs[0].node) if node.inputs else None
        added, form = [node], node.schema.reference_form
        if node.op == "VarHandleOp":
            variables[node.name] = added[0] = node._replace(op=form)
        elif variable is not None and node.op in _PASSING_ON:
            variables[node.name] = variable
            added[0] = node._replace(op=_PASSING_ON[node.op]).with_attrs(T=variable.attrs["dtype"])
        elif variable is not None and form:
            added = _use(node, variable)
        elif form or any(ref.node in variables for ref in node.inputs):
            raise UnimplementedError.at(
                node,
                "which resource variable this uses is known only while the graph runs",
                "use the variable directly, and not as a loop variable or in a dataset's function",
            )
        nodes.update((each.name, each) for each in added)
        # A handle has no element type, so only now can a slot be seen to have the wrong one.
        if form:
            check_inputs(added[-1], nodes)
    for ref in graph.results:
        if ref.node in variables:
            raise InvalidArgumentError.at(
                nodes[ref.node], "a variable's handle cannot be fetched", "fetch its value"
            )
    return graph.with_nodes(nodes.values())


def _use(node: Node, variable: Node) -> list[Node]:
    """The node in its reference form, after any constant that it now needs."""
    dtype, shape = variable.attrs["dtype"], variable.attrs["shape"].dims
    if node.attrs.get("dtype", node.attrs.get("T", dtype)) is not dtype:
        raise InvalidArgumentError.at(node, f"the variable '{variable.name}' is {dtype.name}")
    if node.op == "VariableShape" and shapes.is_known(shape):
        sizes = _constant(node.name, np.array(shape, node.attrs["out_type"].numpy), node)
        return [sizes._replace(controls=(*node.controls, node.inputs[0].node))]
    op, inputs, added = node.schema.reference_form, node.inputs, []
    if op == "NoOp":
        return [node._replace(op=op, inputs=())]
    if op == "GatherV2":
        added.append(
            _constant(f"{node.name}/_axis", np.array(node.attrs["batch_dims"], np.int32), node)
        )
        inputs += (Ref(added[0].name),)
    schema = find_schema(op)
    implied = {"T": dtype, "dtype": dtype, "Tparams": dtype, "Taxis": dtypes.int32}
    given = {key: value for key, value in implied.items() if key in schema.attrs} | dict(node.attrs)
    try:
        return [*added, node._replace(op=op, inputs=inputs, attrs=schema.complete_attrs(given))]
    except TypeError as error:
        raise InvalidArgumentError.at(node, str(error)) from None


def _constant(name: str, value: Array, like: Node) -> Node:
    value.flags.writeable = False
    attrs = {key: like.attrs[key] for key in like.attrs.keys() & {"_class"}}
    attrs |= {"dtype": dtypes.as_dtype(value.dtype), "value": value}
    return Node(name, "Const", attrs=attrs, device=like.device, origin=like.origin)

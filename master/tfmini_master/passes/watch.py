"""Marks a step's nodes for a debugger, and builds the step that collects what they saw.

Marking adds no node and no edge, so a watched step computes what the plain one does.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from tfmini_core import dtypes, watching
from tfmini_core.ir import Graph, Node, Ref
from tfmini_master.passes.making import constant, make

_NOT_RUN = frozenset({"_Arg", "Const", "VariableV2"})


def mark_watched(graph: Graph, channel: int, built: Mapping[str, Node]) -> Graph:
    """`built` has the nodes as the user made them, whose names the debugger goes by."""
    names: dict[Ref, str] = {}
    given: set[str] = set()  # the tensors that are there without any watched node's running
    nodes = []
    for node in graph:
        inputs = tuple(names[ref] for ref in node.inputs)
        outputs = [str(Ref(node.name, port)) for port in range(len(node.dtypes))]
        original = built.get(node.name)
        if node.op == "_While":
            bodies = {key: mark_watched(body, channel, built) for key, body in node.bodies.items()}
            node, outputs = node.with_attrs(**bodies), [""] * len(outputs)
        elif node.op in _NOT_RUN:
            outputs = [str(Ref.parse(node.name.replace("/_fed_", ":")))]
            given.update(outputs)
        elif node.op == "Identity" and (original is None or original.op == "Switch"):
            outputs = list(inputs)  # a pass put it here, and it only hands its input on
        elif original is None or _types(original) == _types(node):
            outputs = list(inputs) if node.op == "_Read" else outputs
            marks = {
                watching.CHANNEL: channel,
                watching.INPUTS: inputs,
                watching.GIVEN: tuple(i for i, name in enumerate(inputs) if name in given),
                watching.OUTPUT: Ref.parse(outputs[0]).node if outputs else node.name,
            }
            node = node.with_attrs(**marks)
        names.update((Ref(node.name, port), name) for port, name in enumerate(outputs))
        nodes.append(node)
    return graph.with_nodes(nodes)


def _types(node: Node) -> list[dtypes.DType]:
    """They differ from the user's where a Switch has come to route only a variable's predicate."""
    return [dtype.base_dtype for dtype in node.dtypes]


def collect_watched(channel: int, devices: Sequence[str]) -> Graph:
    """A placed graph whose one result is the observations of each device's task, end to end."""
    home = Node("_watched", "NoOp", device=devices[0])
    takes = [
        make(f"_watched/{index}", "_Watched", (), home._replace(device=device), channel=channel)
        for index, device in enumerate(devices)
    ]
    if len(takes) == 1:
        return Graph({takes[0].name: takes[0]}, (Ref(takes[0].name),))
    axis = constant("_watched/axis", np.array(0, np.int32), home)
    inputs = tuple(Ref(node.name) for node in (*takes, axis))
    joined = make(
        "_watched", "ConcatV2", inputs, home, N=len(takes), T=dtypes.string, Tidx=dtypes.int32
    )
    return Graph({node.name: node for node in (*takes, axis, joined)}, (Ref(joined.name),))

"""A graph as stable text, one node a line, for dumps that diff well."""

from typing import Any

import numpy as np

from tfmini_core import shapes
from tfmini_core.dtypes import DType
from tfmini_core.graph.ir import Graph, Node, Ref


def format_graph(graph: Graph, indent: str = "") -> str:
    lines = []
    for node in graph:
        lines.append(indent + format_node(node))
        for name, body in node.bodies.items():
            lines += [f"{indent}  {name}:", format_graph(body, indent + "    ")]
    lines.append(f"{indent}return {', '.join(map(_ref, graph.results))}".rstrip())
    return "\n".join(lines)


def format_node(node: Node) -> str:
    """Attributes at their defaults, and those that only repeat a type, are left out."""
    declared = node.schema.attrs
    attrs = [
        f"{name}={format_value(value)}"
        for name, value in sorted(node.attrs.items())
        if not isinstance(value, DType | Graph)
        and (
            isinstance(value, np.ndarray) or name not in declared or value != declared[name].default
        )
    ]
    edges = [
        *map(_ref, node.inputs),
        *(f"^{n}" for n in node.controls),
        *(f"~{n}" for n in node.after),
    ]
    device = f" @{node.device}" if node.device else ""
    return f"{node.name} = {node.op}({', '.join(edges + attrs)}){device}"


def _ref(ref: Ref) -> str:
    return str(ref) if ref.port else ref.node


def format_value(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return str(value.tolist()) if value.size <= 6 else f"{value.dtype}{list(value.shape)}"
    return shapes.show(value.dims) if isinstance(value, shapes.ShapeAttr) else repr(value)

"""Finds the nodes that do no real work, which are best put wherever they cause no copy."""

from tfmini_core import dtypes
from tfmini_core.graph.ir import Graph, Node
from tfmini_core.schema import Trait


def is_light(node: Node) -> bool:
    return Trait.LIGHT in node.schema.traits


def is_integral(node: Node) -> bool:
    return all(dtype.is_integer or dtype is dtypes.bool for dtype in node.dtypes)


def shape_arithmetic(graph: Graph) -> set[str]:
    """The nodes that compute integers from shapes and constants alone."""
    found: set[str] = set()
    for node in graph:
        is_source = node.op == "Const" or Trait.SHAPE_ONLY in node.schema.traits
        if is_source or (
            node.schema.pure and all(ref.node in found for ref in node.inputs) and is_integral(node)
        ):
            found.add(node.name)
    return found


def constant_strings(graph: Graph) -> set[str]:
    """String constants, and the nodes that hand one on: all that an Assert's message needs."""
    found: set[str] = set()
    for node in graph:
        if (node.op == "Const" and node.attrs["dtype"] is dtypes.string) or (
            node.op in ("Identity", "Switch") and node.inputs[0].node in found
        ):
            found.add(node.name)
    return found

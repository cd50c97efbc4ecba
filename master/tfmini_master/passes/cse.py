"""Merges nodes that compute the same thing."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from tfmini_core.graph.ir import Graph, Node, Ref, unique

_LARGEST_COMPARED = 4096  # elements of a constant; hashing a larger one costs more than it saves


def merge_common(graph: Graph) -> Graph:
    graph = graph.with_bodies(merge_common)
    first: dict[Hashable, str] = {}
    aliases: dict[str, str] = {}
    kept: list[Node] = []
    for node in graph:
        node = node.redirected(aliases)
        name = first.setdefault(_key(node), node.name) if node.schema.pure else node.name
        if name == node.name:
            kept.append(node)
        else:
            aliases[node.name] = name
    return graph.with_nodes(
        kept,
        results=tuple(Ref(aliases.get(node, node), port) for node, port in graph.results),
        targets=unique(aliases.get(name, name) for name in graph.targets),
    )


def _key(node: Node) -> Hashable:
    attrs = frozenset([(name, _hashable(value)) for name, value in node.attrs.items()])
    return node.op, node.inputs, frozenset(node.controls), node.device, attrs


def _hashable(value: Any) -> Hashable:
    """Compares floats by their bits, which tells -0.0 from 0.0 and finds a NaN equal to itself."""
    if isinstance(value, np.ndarray):
        if value.size > _LARGEST_COMPARED:
            return id(value)
        return value.shape, tuple(value.flat) if value.dtype.hasobject else value.tobytes()
    if isinstance(value, tuple):
        return tuple(map(_hashable, value))
    return value.hex() if isinstance(value, float) else value

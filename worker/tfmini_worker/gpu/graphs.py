"""Which GPU a placed graph is for, and the same graph for the CPU."""

from __future__ import annotations

from tfmini_core.graph.devices import cpu_beside, is_gpu
from tfmini_core.graph.ir import Graph


def gpu_of(graph: Graph) -> str:
    """The name of the first GPU that any node is placed on, or ""."""
    return next((node.device for node in graph if is_gpu(node.device)), "")


def moved_to_cpu(graph: Graph) -> Graph:
    nodes = (n._replace(device=cpu_beside(n.device)) if is_gpu(n.device) else n for n in graph)
    return graph.with_nodes(nodes).with_bodies(moved_to_cpu)

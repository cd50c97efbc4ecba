"""Shows a task's part as one graph for each of its sites: its CPUs together, and each GPU."""

from collections import defaultdict

from tfmini_core.graph.devices import site_of
from tfmini_core.graph.ir import Graph, Node


def split_by_site(part: Graph) -> dict[str, Graph]:
    """No edge is cut, as sites meet only in Sends and Recvs. Arguments keep their numbers."""
    members: defaultdict[str, dict[str, Node]] = defaultdict(dict)
    for node in part:
        members[site_of(node.device)][node.name] = node
    return {
        site: Graph(
            nodes,
            tuple(ref for ref in part.results if ref.node in nodes),
            tuple(name for name in part.targets if name in nodes),
            part.name,
        )
        for site, nodes in sorted(members.items())
    }

"""Rewrites resource variables as reference ones, and ZerosLike and AddN of lists as private ops."""

from tfmini_core import dtypes
from tfmini_core.graph.ir import Graph, Node
from tfmini_core.graph.references import with_reference_variables

_ON_VARIANTS = {"ZerosLike": "_ZerosLikeVariant", "AddN": "_AddVariants"}


def rewrite_resources(graph: Graph) -> Graph:
    graph = with_reference_variables(graph.with_bodies(rewrite_resources))
    lists = {n.name: n._replace(op=_ON_VARIANTS[n.op]) for n in graph if _is_on_variants(n)}
    return graph.with_nodes(lists.get(node.name, node) for node in graph) if lists else graph


def _is_on_variants(node: Node) -> bool:
    return node.op in _ON_VARIANTS and node.attrs["T"] is dtypes.variant

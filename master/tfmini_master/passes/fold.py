"""Replaces a node whose inputs are all constants by its value.

There is no algebra here: `x * 0` stays, since x may be NaN.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tfmini_core import shapes
from tfmini_core.dtypes import Array
from tfmini_core.errors import OpError
from tfmini_core.graph.ir import Graph, Node, Ref, unique
from tfmini_core.schema import ShapeContext
from tfmini_master.passes.builders import constant, no_op
from tfmini_master.passes.prune import drop_unused

# Runs one node's kernel. The master has none of its own, so it is handed this.
Evaluate: TypeAlias = Callable[[Node, Sequence[Array]], list[Array]]

LARGEST_FOLDED = 1 << 16  # elements in or out of one node, which bounds its time too
FOLDING_BUDGET = 1 << 24  # elements that one graph's folding may make


def fold_constants(graph: Graph, evaluate: Evaluate) -> Graph:
    graph = graph.with_bodies(lambda body: fold_constants(body, evaluate))
    known: dict[Ref, Node] = {}
    nodes: list[Node] = []
    budget = FOLDING_BUDGET

    def current(ref: Ref) -> Ref:
        return Ref(known[ref].name) if ref in known else ref

    for node in graph:
        if node.op == "Const":
            known[Ref(node.name)] = node
        elif not known.keys().isdisjoint(node.inputs):
            sources = [known[ref] for ref in node.inputs if ref in known]
            foldable = budget > 0 and len(sources) == len(node.inputs)
            values = _values(node, sources, evaluate) if foldable else None
            if values:
                budget -= sum(value.size for value in values)
                # In a branch, these controls are what keeps the constant from running elsewhere.
                controls = unique(name for each in (node, *sources) for name in each.controls)
                for port, value in enumerate(values):
                    name = node.name if len(values) == 1 else f"{node.name}/_folded_{port}"
                    known[Ref(node.name, port)] = constant(name, value, node)._replace(
                        controls=controls
                    )
                    nodes.append(known[Ref(node.name, port)])
                if len(values) > 1:
                    nodes.append(no_op(node.name, controls, node))
                continue
            node = node._replace(inputs=tuple(map(current, node.inputs)))
        nodes.append(node)
    return drop_unused(graph.with_nodes(nodes, results=tuple(map(current, graph.results))))


def _values(node: Node, sources: list[Node], evaluate: Evaluate) -> list[Array] | None:
    if not node.schema.pure or node.op in ("Switch", "Merge"):
        return None
    if not all(dtype.is_numpy_compatible for dtype in node.dtypes):
        return None
    inputs: list[Array] = [source.attrs["value"] for source in sources]
    if sum(value.size for value in inputs) > LARGEST_FOLDED:
        return None
    try:
        context = ShapeContext([value.shape for value in inputs], node.attrs, inputs.__getitem__)
        size = shapes.total(map(shapes.product, node.schema.infer_shapes(context)))
        return None if size is None or size > LARGEST_FOLDED else evaluate(node, inputs)
    except (OpError, ValueError):
        return None  # the step reports this, if the node ever runs

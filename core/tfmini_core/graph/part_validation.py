"""Checks a part that another process registers, whose private ops no planner of ours has made."""

from collections.abc import Sequence

from tfmini_core import dtypes
from tfmini_core.dtypes import DType
from tfmini_core.errors import InvalidArgumentError
from tfmini_core.graph.ir import Graph, Node
from tfmini_core.graph.validation import expanded_size

_FIX = "register a part as a master makes it"
# The compiler makes the first, and the master rewrites the others.
_NEVER_IN_A_PART = frozenset({"_Region", "_Retval", "Enter", "Exit", "NextIteration"})
_SAVE_REQUEST_INPUTS = 3  # the prefix, the names and the slices


def check_part(graph: Graph) -> None:
    expanded_size(graph)
    _check_graph(graph)


def _check_graph(graph: Graph) -> None:
    for position, arg in enumerate(graph.args):
        if arg.attrs["index"] != position:
            raise InvalidArgumentError.at(arg, "the arguments are not numbered 0, 1, 2...", _FIX)
    for node in graph:
        if node.op in _NEVER_IN_A_PART:
            raise InvalidArgumentError.at(node, "no task can be given such a node", _FIX)
        _check_references(graph, node)
        if node.op == "_While":
            _check_loop(node)
        for body in node.bodies.values():
            _check_graph(body)


def _check_references(graph: Graph, node: Node) -> None:
    """In a part, a variable's value comes through a read, but for what a save reads in chunks."""
    inputs = node.inputs[:_SAVE_REQUEST_INPUTS] if node.op == "_Save" else node.inputs
    for ref, wanted in zip(inputs, node.schema.input_dtypes(node.attrs)):
        if graph.dtype(ref).is_ref and not wanted.is_ref:
            cause = f"its input '{ref}' is a variable, where it needs a value"
            raise InvalidArgumentError.at(node, cause, _FIX)


def _check_loop(node: Node) -> None:
    inputs = node.schema.input_dtypes(node.attrs)
    for name, results in (("cond", (dtypes.bool,)), ("body", node.attrs["T"])):
        graph: Graph = node.attrs[name]
        takes = _same([arg.attrs["T"] for arg in graph.args], inputs)
        if not (takes and _same([*map(graph.dtype, graph.results)], results)):
            raise InvalidArgumentError.at(node, f"its {name} does not fit its inputs' types", _FIX)


def _same(found: Sequence[DType], wanted: Sequence[DType]) -> bool:
    return [each.base_dtype for each in found] == [each.base_dtype for each in wanted]

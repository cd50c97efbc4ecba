"""Loading a model runs ops that its file chose. This checks that they only load it."""

from collections.abc import Collection, Iterable

from tfmini.framework.tensor import Operation, Tensor, reachable
from tfmini_core.errors import PermissionDeniedError
from tfmini_core.graph.ir import Node
from tfmini_core.schema import Trait


def check_only_loads(roots: Iterable[Operation], paths: Collection[Tensor], source: str) -> None:
    """Raises if running `roots` would call Python, write a file, or read one not in `paths`."""
    needed = reachable(
        roots, lambda op: [*(x.op for x in op.inputs if x not in paths), *op.control_inputs]
    )
    for op in sorted(needed, key=lambda op: op.serial, reverse=True):
        node = op.to_node()
        index = node.schema.file_input
        _check(node, index is not None and _is_one_of(op.inputs[index], paths), source)
        for body in node.bodies.values():
            for inner in body.walk():
                _check(inner, False, source)


def _is_one_of(tensor: Tensor, paths: Collection[Tensor]) -> bool:
    while tensor not in paths and tensor.op.type == "Identity":
        tensor = tensor.op.inputs[0]
    return tensor in paths


def _check(node: Node, reads_own_file: bool, source: str) -> None:
    traits, reads = node.schema.traits, node.schema.file_input is not None
    if Trait.CALLS_PYTHON in traits:
        action = "call a Python function"
    elif Trait.WRITES_FILES in traits or str(node.attrs.get("output_stream")).startswith("file:"):
        action = "write a file"
    elif (reads and not reads_own_file) or node.attrs.get("vocab_file"):
        action = "read a file that is no part of the model"
    else:
        return
    raise PermissionDeniedError.of(
        f"loading {source} would run {node.op} '{node.name}', and so {action}",
        "export the model again without this step",
    )

"""Loading a model runs ops that its file chose. This checks that they only load it."""

from collections.abc import Collection, Iterable

from tfmini.framework.tensor import Operation, Tensor, reachable
from tfmini_core.errors import PermissionDeniedError
from tfmini_core.graph.ir import Node

_RUN_CODE = frozenset({"PyFunc", "PyFuncStateless", "EagerPyFunc"})
_WRITE_FILES = frozenset({"SaveV2", "MergeV2Checkpoints", "WriteFile"})
# The index of the input that holds the file names, for each op that reads files.
_READ_FILES = {
    "RestoreV2": 0,
    "ReadFile": 0,
    "MatchingFiles": 0,
    "ReaderReadV2": 1,
    "ReaderReadUpToV2": 1,
    "TextLineDataset": 0,
    "TFRecordDataset": 0,
    "FixedLengthRecordDatasetV2": 0,
    "InitializeTableFromTextFileV2": 1,
}


def check_only_loads(roots: Iterable[Operation], paths: Collection[Tensor], source: str) -> None:
    """Raises if running `roots` would call Python, write a file, or read one not in `paths`."""
    needed = reachable(
        roots, lambda op: [*(x.op for x in op.inputs if x not in paths), *op.control_inputs]
    )
    for op in sorted(needed, key=lambda op: op.serial, reverse=True):
        node = op.to_node()
        reads = op.type in _READ_FILES
        _check(node, reads and _is_one_of(op.inputs[_READ_FILES[op.type]], paths), source)
        for body in node.bodies.values():
            for inner in body.walk():
                _check(inner, False, source)


def _is_one_of(tensor: Tensor, paths: Collection[Tensor]) -> bool:
    while tensor not in paths and tensor.op.type == "Identity":
        tensor = tensor.op.inputs[0]
    return tensor in paths


def _check(node: Node, reads_own_file: bool, source: str) -> None:
    if node.op in _RUN_CODE:
        action = "call a Python function"
    elif node.op in _WRITE_FILES or str(node.attrs.get("output_stream")).startswith("file:"):
        action = "write a file"
    elif (node.op in _READ_FILES and not reads_own_file) or node.attrs.get("vocab_file"):
        action = "read a file that is no part of the model"
    else:
        return
    raise PermissionDeniedError.of(
        f"loading {source} would run {node.op} '{node.name}', and so {action}",
        "export the model again without this step",
    )

"""TensorFlow's resource variables. The master rewrites each op into its reference form."""

from tfmini_core import dtypes
from tfmini_core.attrs import Attr
from tfmini_core.dtypes import DType
from tfmini_core.ops import training, variables  # noqa: F401  (for the schemas mirrored here)
from tfmini_core.schema import Effect, Port, define, defined_so_far, scalar_shape, unknown_shape
from tfmini_core.shapes import ShapeAttr

# The reference form of each op that only names its variables in another way.
REFERENCE_FORMS = {
    "AssignVariableOp": "Assign",
    "AssignAddVariableOp": "AssignAdd",
    "AssignSubVariableOp": "AssignSub",
    "VarIsInitializedOp": "IsVariableInitialized",
}

_HANDLE = "resource: resource"
_INDEXED = f"{_HANDLE}, indices: Tindices -> output: dtype"

define(
    "VarHandleOp",
    f"-> {_HANDLE}",
    scalar_shape,
    {"dtype": DType, "shape": ShapeAttr, "container": "", "shared_name": ""},
    Effect.HANDLE,
)
_OTHERS: dict[str, tuple[str, dict[str, object]]] = {
    "ReadVariableOp": (f"{_HANDLE} -> value: dtype", {}),
    "VariableShape": (
        "input: resource -> output: out_type",
        {"out_type": Attr(DType, dtypes.int32, dtypes.INDICES)},
    ),
    "ResourceGather": (_INDEXED, {"batch_dims": 0, "Tindices": dtypes.INDICES}),
    "ResourceGatherNd": (_INDEXED, {"Tindices": dtypes.INDICES}),
    "DisableCopyOnRead": (f"{_HANDLE} ->", {}),
    "VarIsInitializedOp": (f"{_HANDLE} -> is_initialized: bool", {}),
    "AssignVariableOp": (f"{_HANDLE}, value: dtype ->", {"validate_shape": False}),
    "AssignAddVariableOp": (f"{_HANDLE}, value: dtype ->", {}),
    "AssignSubVariableOp": (f"{_HANDLE}, value: dtype ->", {}),
}
for _name, (_signature, _attrs) in _OTHERS.items():
    define(_name, _signature, unknown_shape, _attrs, Effect.STATEFUL)


def _mirror(name: str) -> None:
    """Defines `ResourceX` from the update `X`."""
    schema = defined_so_far()[name]
    # The whole-row scatters alone call their element type `dtype`.
    renamed = {"T": "dtype"} if name.startswith("Scatter") and "Nd" not in name else {}

    def text(port: Port) -> str:
        kind = port.dtype.name if port.dtype else renamed.get(port.type_attr, port.type_attr)
        return f"{port.name}: {'resource' if port.is_ref else kind}"

    outputs = [port for port in schema.outputs if not port.is_ref]
    signature = " -> ".join(", ".join(map(text, side)) for side in (schema.inputs, outputs))
    attrs = {renamed.get(key, key): attr for key, attr in schema.attrs.items()}
    if renamed:
        del attrs["use_locking"]
    define(f"Resource{name}", signature, unknown_shape, attrs, Effect.STATEFUL)
    REFERENCE_FORMS[f"Resource{name}"] = name


for _name, _schema in list(defined_so_far().items()):
    is_update = _name.startswith(("Apply", "SparseApply", "Scatter", "CountUpTo", "StridedSlice"))
    if is_update and _schema.effect is Effect.WRITES:
        _mirror(_name)

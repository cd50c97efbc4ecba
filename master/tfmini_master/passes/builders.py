"""The small nodes that passes add. Each takes its device and origin from the node it serves."""

from typing import Any

from tfmini_core.dtypes import Array, DType, as_dtype
from tfmini_core.graph.ir import Node, Ref
from tfmini_core.schema import find_schema

COLOCATION = "_class"


def make(name: str, op: str, inputs: tuple[Ref, ...], like: Node, **attrs: Any) -> Node:
    if COLOCATION in like.attrs:
        attrs[COLOCATION] = like.attrs[COLOCATION]
    attrs = find_schema(op).complete_attrs(attrs)
    return Node(name, op, inputs, attrs, device=like.device, origin=like.origin)


def constant(name: str, value: Array, like: Node) -> Node:
    value.flags.writeable = False
    return make(name, "Const", (), like, dtype=as_dtype(value.dtype), value=value)


def identity(name: str, ref: Ref, dtype: DType, like: Node, follows: bool = False) -> Node:
    """With `follows`, it goes wherever `like` is placed, and not just where `like` asks to be."""
    node = make(name, "Identity", (ref,), like, T=dtype)
    return node.with_attrs(**{COLOCATION: (f"loc:@{like.name}",)}) if follows else node


def no_op(name: str, controls: tuple[str, ...], like: Node) -> Node:
    return make(name, "NoOp", (), like)._replace(controls=controls)

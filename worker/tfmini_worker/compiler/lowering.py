"""The table of lowerings, and how one is written.

A lowering looks like a kernel. It takes the Trace, and then one argument for each input of its
schema: a Tensor, a list of them, a Slot for a `ref` input, or an array for a `static` one. Its
keyword-only parameters name what else it wants: any attribute, `node`, `out` (the shape of the
first output) or `outs` (those of all). The op's shape rule has passed.

It returns its one output, a flat sequence of all, or None. It raises Refusal for a case that it
cannot do. Nodes whose inputs are all known and small never reach it: NumPy folds them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from tfmini_core import dtypes
from tfmini_core.ir import Node
from tfmini_core.schema import import_modules

L = TypeVar("L", bound=Callable[..., Any])

NATIVE_TYPES = dtypes.INTEGERS | {dtypes.float32, dtypes.float64, dtypes.bool}


@dataclass(frozen=True)
class Lowering:
    function: Callable[..., Any]
    static: Collection[int]
    accepts: Callable[[Node], bool]
    any_rows: bool
    any_types: bool


_LOWERINGS: dict[str, Lowering] = {}


def lowering(
    *op_types: str,
    static: Collection[int] = (),
    accepts: Callable[[Node], bool] = lambda node: True,
    any_rows: bool = False,
    any_types: bool = False,
) -> Callable[[L], L]:
    """Registers a function as the lowering of these op types.

    static: the positions, among the schema's inputs, of those whose values it must know.
    accepts: what can be decided from the attributes alone.
    any_rows: it can take tensors whose number of rows is known only at run time.
    any_types: it may have inputs or outputs that are not numbers, such as handles.
    """

    def register(function: L) -> L:
        for op_type in op_types:
            if op_type in _LOWERINGS:
                raise ValueError(f"{op_type} has two lowerings")
            _LOWERINGS[op_type] = Lowering(function, static, accepts, any_rows, any_types)
        return function

    return register


@functools.cache
def all_lowerings() -> Mapping[str, Lowering]:
    import_modules("tfmini_worker.compiler.lowerings")
    return _LOWERINGS


def can_lower(node: Node) -> bool:
    """Whether the node may run compiled, as far as its op, types and attributes tell."""
    found = all_lowerings().get(node.op)
    if found is None:
        return False
    types = (*node.schema.input_dtypes(node.attrs), *node.dtypes)
    is_native = found.any_types or all(dtype.base_dtype in NATIVE_TYPES for dtype in types)
    return is_native and found.accepts(node)


def on_floats(node: Node) -> bool:
    """An `accepts` for ops whose lowering is right only if `T` is a float."""
    return bool(node.attrs["T"].is_floating)

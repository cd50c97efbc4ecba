"""How much memory a node is about to take, and how much a step holds."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tfmini_core import shapes
from tfmini_core.graph.ir import Node
from tfmini_core.schema import Effect
from tfmini_core.shapes import Shape
from tfmini_core.system import limits

# These give views of their inputs, which may be variables that fill most of the machine.
_VIEWS = frozenset({"Identity", "IdentityN", "StopGradient", "Switch", "Merge", "_Read", "Reshape"})
_VIEWS |= {"ExpandDims", "Squeeze", "Transpose", "Slice", "StridedSlice", "Split"}


def checked_bytes(node: Node, inferred: Shape | list[Shape]) -> int:
    """Checks new outputs of known shape against the limit, and returns their size if large."""
    if node.op in _VIEWS or node.schema.effect in (Effect.HANDLE, Effect.WRITES):
        return 0
    dtypes, total = node.dtypes, 0
    for dtype, shape in zip(
        dtypes, inferred if isinstance(inferred, list) else [inferred] * len(dtypes)
    ):
        if (
            shapes.is_known(shape)
            and (size := math.prod(shape) * dtype.size) > limits.NEGLIGIBLE_BYTES
        ):
            limits.check_tensor(shape, dtype.size)
            total += size
    return total


def held_bytes(values: Iterable[Any], constants: Sequence[Any]) -> int:
    """Each buffer counts once, however many views of it there are."""
    buffers = {id(owner): owner.nbytes for owner in _owners(values)}
    for owner in _owners(constants):
        buffers.pop(id(owner), None)
    return sum(buffers.values())


def _owners(values: Iterable[Any]) -> list[np.ndarray[Any, Any]]:
    arrays = (value for value in values if isinstance(value, np.ndarray))
    return [array.base if isinstance(array.base, np.ndarray) else array for array in arrays]

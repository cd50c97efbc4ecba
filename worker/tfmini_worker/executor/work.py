"""Estimates from its shapes what a node costs in NumPy, in rough microseconds."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tfmini_core.ir import Node
from tfmini_core.schema import Effect
from tfmini_core.shapes import Shape

PER_NODE = 4.0


def estimate_work(node: Node, inputs: Sequence[Shape], inferred: Shape | list[Shape]) -> float:
    """A size that depends on values counts as small, so the estimate errs low."""
    output = (inferred[0] if inferred else None) if isinstance(inferred, list) else inferred
    return PER_NODE + _nanoseconds(node, inputs, output) / 1000


def _size(shape: Shape) -> int:
    return math.prod([extent or 1 for extent in shape or ()])


def _nanoseconds(node: Node, inputs: Sequence[Shape], output: Shape) -> float:
    """About one for each element that a plain kernel touches."""
    op = node.op
    if op in ("_Read", "Identity", "Shape", "Reshape") or not inputs:
        return 0
    if op.startswith(("Scatter", "SparseApply")):  # which touch a few rows of a variable
        pairs = zip(inputs, node.schema.input_dtypes(node.attrs))
        return 20 * sum(_size(shape) for shape, dtype in pairs if not dtype.is_ref)
    if node.schema.effect is Effect.WRITES:  # in several passes
        return 2 * sum(map(_size, inputs))
    if op.startswith("Unique"):
        return 60 * _size(inputs[0])
    if "Segment" in op:
        return 10 * _size(inputs[0])
    if "Gather" in op:
        return 4 * _size(output)
    if op == "Conv2D":
        return _size(output) * (2 + _size(inputs[1] and inputs[1][:-1]) / 10)
    touched = sum(map(_size, inputs)) + _size(output)
    if "MatMul" in op:
        return touched / 4 + _size(inputs[0]) * _size(output and output[-1:]) / 20
    return touched

"""Estimates from shapes what a run of a graph costs in NumPy, in rough microseconds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfmini_core.errors import OpError
from tfmini_core.ir import Graph, Node
from tfmini_core.schema import ShapeContext
from tfmini_core.shapes import Shape, is_known

_PER_NODE = 4
_ASSUMED_ROUNDS = 20
_MOST_FOLLOWED = 8  # elements of an argument that may be a shape


def estimate_work(graph: Graph, args: Sequence[Any]) -> float:
    """A size that depends on values counts as small, so the estimate errs low."""
    shapes: dict[str, list[Shape]] = {}
    values: dict[str, Any] = {}  # of the nodes that commonly give another its shape
    work = 0.0
    for node in graph:
        if node.op == "_Arg":
            arg = args[node.attrs["index"]]
            shapes[node.name] = [arg.shape if isinstance(arg, np.ndarray) else None]
            if isinstance(arg, np.ndarray) and arg.size <= _MOST_FOLLOWED:
                values[node.name] = arg
            continue
        inputs = [shapes[ref.node][ref.port] for ref in node.inputs]
        outputs = _infer(node, inputs, [values.get(ref.node) for ref in node.inputs])
        shapes[node.name] = outputs
        if node.op == "Const":
            values[node.name] = node.attrs["value"]
        elif node.op == "Shape" and is_known(inputs[0]):
            values[node.name] = np.array(inputs[0], np.int64)
        for body in node.bodies.values():
            work += _ASSUMED_ROUNDS * _PER_NODE * sum(1 for _ in body.walk())
        if inputs and node.op != "_Read":
            work += _PER_NODE + _nanoseconds(node, inputs, outputs) / 1000
    return work


def _infer(node: Node, inputs: list[Shape], values: list[Any]) -> list[Shape]:
    try:
        return node.schema.infer_shapes(ShapeContext(inputs, node.attrs, values.__getitem__))
    except (ValueError, IndexError, OpError):  # the run itself will say what is wrong
        return [None] * len(node.dtypes)


def _size(shape: Shape) -> int:
    return math.prod(extent or 1 for extent in shape or ())


def _nanoseconds(node: Node, inputs: list[Shape], outputs: list[Shape]) -> float:
    """About one for each element that a plain kernel touches."""
    if node.op.startswith(("Scatter", "SparseApply")):  # which touch a few rows of a variable
        pairs = zip(inputs, node.schema.input_dtypes(node.attrs))
        return 20 * sum(_size(shape) for shape, dtype in pairs if not dtype.is_ref)
    if node.op.startswith("Apply"):  # in several passes
        return 2 * sum(map(_size, inputs))
    if node.op.startswith("Unique"):
        return 60 * _size(inputs[0])
    if "Segment" in node.op:
        return 10 * _size(inputs[0])
    if "Gather" in node.op:
        return 4 * _size(outputs[0])
    if node.op == "Conv2D":
        return _size(outputs[0]) * (2 + _size(inputs[1] and inputs[1][:-1]) / 10)
    if node.op == "MatMul":
        return _size(outputs[0]) + _size(inputs[0]) * _size(outputs[0] and outputs[0][1:]) / 20
    return sum(map(_size, inputs)) + sum(map(_size, outputs))

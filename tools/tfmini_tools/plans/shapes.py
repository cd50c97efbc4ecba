"""The shape of every tensor of a planned step, as far as the shapes of its feeds decide it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from tfmini_core import shapes
from tfmini_core.dtypes import Array
from tfmini_core.errors import OpError
from tfmini_core.graph.ir import Graph, Node, Ref
from tfmini_core.schema import ShapeContext, Trait
from tfmini_core.shapes import Shape

_LARGEST_FOLDED = 64  # elements: enough for arithmetic on shapes, and for nothing else


class ShapeFinder:
    def __init__(
        self,
        declared: Callable[[Ref], Shape],
        evaluate: Callable[[Node, Sequence[Array]], list[Array]],
    ) -> None:
        """`declared` gives what was known of a tensor when it was built."""
        self.shapes: dict[Ref, Shape] = {}
        self.values: dict[Ref, Array] = {}  # of small tensors
        self._declared = declared
        self._evaluate = evaluate

    def feed(self, graph: Graph, feeds: Sequence[Array]) -> None:
        """Lets `visit` work out shapes from the values that are fed."""
        for node, value in zip(graph.args, feeds):
            if value.size <= _LARGEST_FOLDED:
                self.values[Ref(node.name)] = value

    def visit(self, graph: Graph, args: Sequence[Shape]) -> None:
        for node in graph:
            found = [args[node.attrs["index"]]] if node.op == "_Arg" else self._infer(node)
            for port, shape in enumerate(found):
                ref = Ref(node.name, port)
                self.shapes[ref] = shape
                with suppress(ValueError):  # a mismatch is for the real run to report
                    self.shapes[ref] = shapes.merge(shape, self._declared(ref))
            with suppress(OpError):
                for port, value in enumerate(self._fold(node)):
                    self.values[Ref(node.name, port)] = value

    def _infer(self, node: Node) -> list[Shape]:
        given = [self.shapes[ref] for ref in node.inputs]
        if node.op == "_While":
            count = len(node.dtypes)
            # A loop's variables may change shape between iterations. What it captures cannot.
            for body in node.bodies.values():
                self.visit(body, [*[None] * count, *given[count:]])
            return [None] * count
        context = ShapeContext(given, node.attrs, lambda i: self.values.get(node.inputs[i]))
        try:
            return node.schema.infer_shapes(context)
        except ValueError:
            return [None] * len(node.dtypes)

    def _fold(self, node: Node) -> list[Array]:
        if node.op == "Const":
            value: Array = node.attrs["value"]
            return [value] if value.size <= _LARGEST_FOLDED else []
        if Trait.SHAPE_ONLY in node.schema.traits:
            given = [self.shapes[ref] for ref in node.inputs]
            dummies = [np.broadcast_to(0, shape) for shape in given if shapes.is_known(shape)]
            return self._evaluate(node, dummies) if len(dummies) == len(given) else []
        sizes = (shapes.product(self.shapes[Ref(node.name, p)]) for p in range(len(node.dtypes)))
        if (
            node.schema.pure
            and node.op not in ("Switch", "Merge")
            and all(dtype.is_integer for dtype in node.dtypes)
            and all(ref in self.values for ref in node.inputs)
            and all((size or 0) <= _LARGEST_FOLDED for size in sizes)
        ):
            return self._evaluate(node, [self.values[ref] for ref in node.inputs])
        return []

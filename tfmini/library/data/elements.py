"""The structure of a dataset's elements, and how one becomes a flat list of tensors and back.

Tuples and dicts give structure. A list does not: it is the value of one tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tfmini.framework import nest
from tfmini.framework.build import build_op, build_operation
from tfmini.framework.defaults import get_default_graph
from tfmini.framework.functions import FunctionGraph
from tfmini.framework.gradient_rules import no_gradient
from tfmini.framework.tensor import Tensor
from tfmini.framework.tensor_shape import TensorShape
from tfmini.ops.sparse.tensor import (
    SparseTensor,
    SparseTensorValue,
    convert_to_tensor_or_sparse_tensor,
)
from tfmini_core import dtypes, shapes
from tfmini_core.dtypes import DType
from tfmini_core.graph import ir
from tfmini_core.shapes import Shape, ShapeAttr

no_gradient("SerializeSparse", "DeserializeSparse")


@dataclass(frozen=True)
class ComponentSpec:
    """The dtype and shape of one tensor, or SparseTensor, in a dataset's elements."""

    dtype: DType
    shape: Shape
    is_sparse: bool = False
    batch_rank: int = 0  # of a sparse one: how many of its axes come from batching

    def batched(self, size: int | None) -> ComponentSpec:
        shape = shapes.concatenate((size,), self.shape)
        return replace(self, shape=shape, batch_rank=self.batch_rank + self.is_sparse)

    def unbatched(self) -> ComponentSpec:
        if self.is_sparse and not self.batch_rank:
            raise TypeError(
                "a dataset cannot slice a SparseTensor; slice its records, and then parse them"
            )
        shape = shapes.with_rank_at_least(self.shape, 1, "the shape of what is sliced")
        return replace(
            self,
            shape=None if shape is None else shape[1:],
            batch_rank=self.batch_rank - self.is_sparse,
        )


def map_leaves(function: Callable[..., Any], structure: Any, *others: Any) -> Any:
    """Follows the tuples and dicts of `structure`. What `others` have at a leaf may be anything."""
    if not isinstance(structure, tuple | dict) or isinstance(structure, SparseTensorValue):
        return function(structure, *others)
    columns = [nest.children(each) for each in (structure, *others)]
    if any(column is None or len(column) != len(structure) for column in columns):
        raise ValueError(
            f"these do not have the structure of the elements, {structure!r}: {others!r}"
        )
    return nest.like(structure, [map_leaves(function, *row) for row in zip(*filter(None, columns))])


def as_tensors(value: Any) -> Any:
    return map_leaves(convert_to_tensor_or_sparse_tensor, value)


def specs_of(element: Any) -> Any:
    return map_leaves(
        lambda x: ComponentSpec(x.dtype.base_dtype, x.shape.static, isinstance(x, SparseTensor)),
        element,
    )


def declared_specs(types: Any, known: Any = None, classes: Any = None) -> Any:
    """From the `output_types`, `output_shapes` and `output_classes` that a user gives."""
    nothing = map_leaves(lambda _: None, types)
    return map_leaves(
        lambda dtype, shape, kind: ComponentSpec(
            dtypes.as_dtype(dtype), TensorShape(shape).static, kind is SparseTensor
        ),
        types,
        nothing if known is None else known,
        nothing if classes is None else classes,
    )


def flat_attrs(specs: Any) -> dict[str, Any]:
    leaves = nest.flatten(specs)
    return {
        "output_types": [dtypes.variant if spec.is_sparse else spec.dtype for spec in leaves],
        "output_shapes": [ShapeAttr(None if spec.is_sparse else spec.shape) for spec in leaves],
    }


def pack(element: Any) -> list[Tensor]:
    return [
        build_op("SerializeSparse", *leaf.components(), out_type=dtypes.variant)
        if isinstance(leaf, SparseTensor)
        else leaf
        for leaf in nest.flatten(element)
    ]


def unpack(specs: Any, tensors: Sequence[Tensor]) -> Any:
    def leaf(spec: ComponentSpec, tensor: Tensor) -> Any:
        if not spec.is_sparse:
            return tensor
        indices, values, size = build_operation(
            "DeserializeSparse", tensor, dtype=spec.dtype
        ).outputs
        rank = None if spec.shape is None else len(spec.shape)
        indices.set_shape([None, rank])
        size.set_shape([rank])
        sparse = SparseTensor(indices, values, size)
        sparse.set_shape(spec.shape)
        return sparse

    return nest.pack_sequence_as(specs, list(map(leaf, nest.flatten(specs), tensors)))


class Structured:
    """The `output_*` properties that datasets and iterators share."""

    element_spec: Any

    @property
    def output_types(self) -> Any:
        return map_leaves(lambda spec: spec.dtype, self.element_spec)

    @property
    def output_shapes(self) -> Any:
        return map_leaves(lambda spec: TensorShape(spec.shape), self.element_spec)

    @property
    def output_classes(self) -> Any:
        return map_leaves(
            lambda spec: SparseTensor if spec.is_sparse else Tensor, self.element_spec
        )


class BaseDataset(Structured):
    """All that an iterator needs of a dataset: its variant tensor, and its elements' structure."""

    def __init__(self, handle: Tensor, element_spec: Any) -> None:
        self.handle = handle
        self.element_spec = element_spec


def trace(
    function: Callable[..., Any],
    specs: Any,
    name: str,
    flatten: Callable[[Any], tuple[list[Tensor], Any]],
) -> tuple[ir.Graph, list[Tensor], Any]:
    """The graph of `function` on one element, what it captures, and the specs of its result.

    `flatten` turns what the function returns into the graph's results and those specs.
    """
    graph = FunctionGraph(name, get_default_graph())
    attrs = flat_attrs(specs)
    with graph.as_default():
        args = [
            graph.add_argument(t, s.dims)
            for t, s in zip(attrs["output_types"], attrs["output_shapes"])
        ]
        element = unpack(specs, args)
        results, result_specs = flatten(
            function(*element) if type(element) is tuple else function(element)
        )
        return graph.finish(results), list(graph.captured), result_specs


def flatten_element(value: Any) -> tuple[list[Tensor], Any]:
    if value is None:
        raise ValueError("a dataset's function must return a value, but returned None")
    element = as_tensors(tuple(value) if isinstance(value, list) else value)
    return pack(element), specs_of(element)

"""Ops that hold a value back until other ops have run."""

from collections.abc import Iterable, Sequence
from typing import Any

from tfmini.framework.build import convert_to_tensor, graph_of, is_tensor, op_scope
from tfmini.framework.composite import Composite
from tfmini.framework.tensor import Operation
from tfmini.ops.basic import group, identity

__all__ = ["tuple"]


def with_dependencies(
    dependencies: Iterable[Any], output_tensor: Any, name: str | None = None
) -> Any:
    """`output_tensor`, but only after `dependencies` have run."""
    dependencies = list(dependencies)
    graph = graph_of([output_tensor, *dependencies])
    with op_scope(name, "control_dependency", [output_tensor, *dependencies]) as scope:
        value = output_tensor if is_tensor(output_tensor) else convert_to_tensor(output_tensor)
        with graph.colocate_with(value), graph.control_dependencies(dependencies):
            return identity(value, None if isinstance(value, Composite) else scope)


def tuple(
    tensors: Sequence[Any], name: str | None = None, control_inputs: Iterable[Any] | None = None
) -> list[Any]:
    """The same values, none of which is ready before all of them and `control_inputs` are."""
    with op_scope(name, "tuple", tensors):
        values = [
            each
            if each is None or isinstance(each, Operation) or is_tensor(each)
            else convert_to_tensor(each)
            for each in tensors
        ]
        awaited = [each for each in (*values, *(control_inputs or ())) if each is not None]
        if not awaited:
            raise ValueError("tf.tuple needs at least one tensor, but all were None")
        gate = group(*awaited)
        return [None if each is None else _after(gate, each) for each in values]


def _after(gate: Operation, value: Any) -> Any:
    if isinstance(value, Operation):
        return group(gate, value)
    return with_dependencies([gate], value)

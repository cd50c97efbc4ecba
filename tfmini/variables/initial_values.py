"""Initial values that read other variables.

One step runs all the initializers, in no order. So a read in an initial value is replaced by a
guarded read: the other variable's value if it has one, and otherwise its initial value. An op that
initializes both variables skips the guard, so that running it again starts both afresh.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tfmini.framework.build import build_op, build_operation, op_scope
from tfmini.framework.graph import Graph
from tfmini.framework.tensor import Operation, Tensor, reachable


class _Registry(NamedTuple):
    initial_values: dict[Operation, Tensor]  # by the variable's op
    guarded_reads: dict[Operation, Operation]  # the variable that each one reads


def _registry(graph: Graph) -> _Registry:
    registry: _Registry = graph.extensions.setdefault(_Registry, _Registry({}, {}))
    return registry


def record_initial_value(ref: Tensor, value: Tensor) -> None:
    _registry(ref.graph).initial_values[ref.op] = value


def current_or_initial(ref: Tensor) -> Tensor:
    """The variable's value if it has one, and otherwise its initial value."""
    graph = ref.graph
    registry = _registry(graph)
    with (
        op_scope(None, "initialized_value", [ref]) as scope,
        graph.control_dependencies(None),
        graph.colocate_with(ref, ignore_existing=True),
    ):
        ready = build_op("IsVariableInitialized", ref)
        initial, _ = build_operation("Switch", registry.initial_values[ref.op], ready).outputs
        _, when_ready = build_operation("Switch", ready, ready).outputs
        with graph.control_dependencies([build_op("Identity", when_ready, name="ready")]):
            current = build_op("Identity", ref, name="read")
        guarded = build_op("Merge", [initial, current], name=scope)
    registry.guarded_reads[guarded.op] = ref.op
    return guarded


def variables_read(value: Tensor) -> set[Operation]:
    """The ops of the variables from which `value` is computed."""
    registry = _registry(value.graph)
    sources = (registry.guarded_reads.get(op, op) for op in _ancestors(value.op, registry))
    return {op for op in sources if op in registry.initial_values}


def without_uninitialized_reads(value: Tensor, given: Mapping[Operation, Tensor]) -> Tensor:
    """`value`, or a copy of it in which each variable is replaced by `given` or a guarded read."""
    registry = _registry(value.graph)
    replaced: dict[Tensor, Tensor] = {}
    for op in _ancestors(value.op, registry):
        if (variable := registry.guarded_reads.get(op, op)) in given:
            replaced[op.outputs[0]] = given[variable]
        elif op in registry.initial_values:
            replaced[op.outputs[0]] = current_or_initial(op.outputs[0])
        elif any(tensor in replaced for tensor in op.inputs) and _can_copy(op, registry):
            inputs = [replaced.get(tensor, tensor) for tensor in op.inputs]
            replaced.update(zip(op.outputs, _copy(op, inputs).outputs, strict=True))
    return replaced.get(value, value)


def _can_copy(op: Operation, registry: _Registry) -> bool:
    return (
        op.control_context is None
        and op not in registry.guarded_reads
        and not any(port.is_ref for port in op.schema.inputs)
    )


def _ancestors(last: Operation, registry: _Registry) -> list[Operation]:
    """In the order in which they were made, so each comes after its inputs."""
    seen = reachable(
        [last], lambda op: [x.op for x in op.inputs] if _can_copy(op, registry) else ()
    )
    return sorted(seen, key=lambda op: op.serial)


def _copy(op: Operation, inputs: list[Tensor]) -> Operation:
    graph = op.graph
    with graph.control_dependencies(op.control_inputs), graph.device(op.device):
        copy = graph.create_op(op.type, inputs, op.attrs, f"initialized/{op.name}")
    for new, old in zip(copy.outputs, op.outputs, strict=True):
        new.set_shape(old.shape)
    return copy

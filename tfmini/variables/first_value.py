"""Initial values that read other variables.

One step runs all the initializers, in no order. So a read in an initial value is replaced by a
choice: the other variable's value if it has one, and otherwise what it is about to be given. An op
that initializes both variables skips the choice, so that running it again starts both afresh.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tfmini.framework.build import build_op, build_operation, op_scope
from tfmini.framework.graph import Graph
from tfmini.framework.tensor import Operation, Tensor


class _Records(NamedTuple):
    initial_values: dict[Operation, Tensor]  # by the variable's op
    choices: dict[Operation, Operation]  # the variable that each stands for


def _records(graph: Graph) -> _Records:
    records: _Records = graph.extensions.setdefault(_Records, _Records({}, {}))
    return records


def record_initial_value(ref: Tensor, value: Tensor) -> None:
    _records(ref.graph).initial_values[ref.op] = value


def current_or_initial(ref: Tensor) -> Tensor:
    """The variable's value if it has one, and otherwise its initial value."""
    graph = ref.graph
    records = _records(graph)
    with (
        op_scope(None, "initialized_value", [ref]) as scope,
        graph.control_dependencies(None),
        graph.colocate_with(ref, ignore_existing=True),
    ):
        ready = build_op("IsVariableInitialized", ref)
        initial, _ = build_operation("Switch", records.initial_values[ref.op], ready).outputs
        _, when_ready = build_operation("Switch", ready, ready).outputs
        with graph.control_dependencies([build_op("Identity", when_ready, name="ready")]):
            current = build_op("Identity", ref, name="read")
        choice = build_op("Merge", [initial, current], name=scope)
    records.choices[choice.op] = ref.op
    return choice


def variables_read(value: Tensor) -> set[Operation]:
    """The ops of the variables from which `value` is computed."""
    records = _records(value.graph)
    sources = (records.choices.get(op, op) for op in _ancestors(value.op, records))
    return {op for op in sources if op in records.initial_values}


def without_uninitialized_reads(value: Tensor, given: Mapping[Operation, Tensor]) -> Tensor:
    """`value`, or a copy in which a variable is what is `given` or else `current_or_initial`."""
    records = _records(value.graph)
    replaced: dict[Tensor, Tensor] = {}
    for op in _ancestors(value.op, records):
        if (variable := records.choices.get(op, op)) in given:
            replaced[op.outputs[0]] = given[variable]
        elif op in records.initial_values:
            replaced[op.outputs[0]] = current_or_initial(op.outputs[0])
        elif any(tensor in replaced for tensor in op.inputs) and _can_copy(op, records):
            inputs = [replaced.get(tensor, tensor) for tensor in op.inputs]
            replaced.update(zip(op.outputs, _copy(op, inputs).outputs, strict=True))
    return replaced.get(value, value)


def _can_copy(op: Operation, records: _Records) -> bool:
    return (
        op.control_context is None
        and op not in records.choices
        and not any(port.is_ref for port in op.schema.inputs)
    )


def _ancestors(last: Operation, records: _Records) -> list[Operation]:
    """In the order in which they were made, so each comes after its inputs."""
    seen, stack = {last}, [last]
    while stack:
        op = stack.pop()
        if _can_copy(op, records):
            fresh = {tensor.op for tensor in op.inputs} - seen
            seen |= fresh
            stack += fresh
    return sorted(seen, key=lambda op: op.serial)


def _copy(op: Operation, inputs: list[Tensor]) -> Operation:
    graph = op.graph
    with graph.control_dependencies(op.control_inputs), graph.device(op.device):
        copy = graph.create_op(op.type, inputs, op.attrs, f"initialized/{op.name}")
    for new, old in zip(copy.outputs, op.outputs, strict=True):
        new.set_shape(old.shape)
    return copy

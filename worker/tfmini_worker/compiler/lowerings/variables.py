"""Lowers the ops that find, read and set variables."""

from __future__ import annotations

from tfmini_core.errors import OpError
from tfmini_core.ir import Node
from tfmini_worker.compiler.lowering import lowering
from tfmini_worker.compiler.specialize import Doomed
from tfmini_worker.compiler.tensors import Buffer, Home, Tensor, whole
from tfmini_worker.compiler.trace import Refusal, Slot, Trace
from tfmini_worker.registry import bind_kernel


@lowering("VariableV2")
def find_variable(t: Trace, *, node: Node) -> Slot:
    try:
        variable = bind_kernel(node, t.env)[0]()
    except OpError as error:
        raise Doomed from error
    if variable not in t.slots:
        with variable.lock:
            if variable.shape is None:
                raise Doomed  # to fail, or to initialize it; either way the next run may differ
            buffer = Buffer(variable.dtype.numpy, variable.peek().size, Home.VARIABLE)
            t.slots[variable] = Slot(variable, whole(buffer, variable.shape))
    return t.slots[variable]


@lowering("_Read")
def read(t: Trace, slot: Slot) -> Tensor:
    return t.read(slot)


@lowering("Assign")
def assign(t: Trace, slot: Slot, value: Tensor) -> None:
    if value.shape != slot.storage.shape:
        raise Refusal("it changes the shape of the variable")
    t.copy(t.update(slot), value)


@lowering("AssignAdd")
def assign_add(t: Trace, slot: Slot, value: Tensor) -> None:
    t.map_into([t.update(slot)], lambda e, old, change: old + change, slot.storage, value)


@lowering("AssignSub")
def assign_sub(t: Trace, slot: Slot, value: Tensor) -> None:
    t.map_into([t.update(slot)], lambda e, old, change: old - change, slot.storage, value)

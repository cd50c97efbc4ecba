"""Lowers the optimizers' ops, each to an update by its rule."""

from __future__ import annotations

from typing import Any

from tfmini_core.graph.ir import Node
from tfmini_core.schema import all_schemas
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.formulas import record
from tfmini_worker.compiler.ir.program import Cell
from tfmini_worker.compiler.tracing.lowering import lowering
from tfmini_worker.compiler.tracing.lowerings.sparse_updates import update_rows
from tfmini_worker.compiler.tracing.scopes import Unsupported
from tfmini_worker.compiler.tracing.trace import Tracer
from tfmini_worker.numerics.array_lanes import ARRAYS
from tfmini_worker.numerics.lanes import Emitter, Lanes
from tfmini_worker.numerics.update_rules import RULES, SWITCHES, State, adam_rate, penalty_checks

_OP_TYPES = [kind + name for name in RULES for kind in ("Apply", "SparseApply")]


@lowering(*(op for op in _OP_TYPES if op in all_schemas()))
def apply_update(t: Tracer, *inputs: Any, node: Node) -> None:
    cells = [each for each in inputs if isinstance(each, Cell)]
    if len(set(cells)) < len(cells):
        raise Unsupported("one variable is given as several slots")
    ports = node.schema.inputs[len(cells) :]
    named = {port.name.replace("delta", "grad"): x for port, x in zip(ports, inputs[len(cells) :])}
    switches = {name: node.attrs[name] for name in SWITCHES if name in node.attrs}
    for name, holds, _ in penalty_checks(node.op, named, switches):
        setting: Any = named[name].known
        if setting is None or not holds(ARRAYS, setting):
            t.require(holds, named[name])
    if "lr_power" in named and named["lr_power"].known == -0.5:
        del named["lr_power"]
    if "beta1_power" in named:  # Adam's rate is the same for every variable
        powers = [named.pop(name) for name in ("lr", "beta1_power", "beta2_power")]
        named["rate"] = t.memoized(("rate", *powers), lambda: t.map(adam_rate, *powers))
    indices, rule = named.pop("indices", None), RULES[node.schema.method]

    def by_name(e: Emitter, *values: Lanes) -> State:
        return rule(e, *values[: len(cells)], **dict(zip(named, values[len(cells) :])), **switches)

    if indices is None:
        named["grad"] = t.conform(named["grad"], cells[0].shape)
        formula = record(by_name, tuple(x.dtype for x in (*cells, *named.values())))
        t.update(p.Update(tuple(cells), formula), *named.values())
    else:
        update_rows(t, by_name, cells, indices, *named.values())

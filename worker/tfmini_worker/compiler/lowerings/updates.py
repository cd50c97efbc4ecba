"""Lowers the optimizers' ops: a dense one to a map in place, a sparse one to a loop over rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tfmini_core.ir import Node
from tfmini_core.schema import all_schemas
from tfmini_worker.compiler.lowering import lowering
from tfmini_worker.compiler.lowerings.sparse_updates import update_rows
from tfmini_worker.compiler.lowerings.update_rules import RULES, State, adam_rate
from tfmini_worker.compiler.tensors import Tensor
from tfmini_worker.compiler.trace import Refusal, Slot, Trace
from tfmini_worker.kernels.training import PENALIZED
from tfmini_worker.lanes import Emitter, Lanes

_SWITCHES = ("use_nesterov", "update_slots", "multiply_linear_by_lr")
_OP_TYPES = [kind + name for name in RULES for kind in ("Apply", "SparseApply")]


@lowering(*(op for op in _OP_TYPES if op in all_schemas()), any_rows=True)
def apply_update(t: Trace, *inputs: Any, node: Node) -> None:
    slots = [each for each in inputs if isinstance(each, Slot)]
    if len(set(slots)) < len(slots):
        raise Refusal("one variable is given as several slots")
    ports = node.schema.inputs[len(slots) :]
    named = {port.name.replace("delta", "grad"): x for port, x in zip(ports, inputs[len(slots) :])}
    switches = {name: node.attrs[name] for name in _SWITCHES if name in node.attrs}
    name = node.op.partition("Apply")[2]
    if node.op in PENALIZED:
        _check_penalties(t, named, switches.get("multiply_linear_by_lr", False))
    if "lr_power" in named and named["lr_power"].known == -0.5:
        del named["lr_power"]
    if name == "Adam":  # whose rate is the same for every variable
        key = ("adam", named.pop("lr"), named.pop("beta1_power"), named.pop("beta2_power"))
        named["rate"] = t.memo[key] = t.memo.get(key) or t.map(adam_rate, *key[1:])

    grad, indices = named.pop("grad"), named.pop("indices", None)
    storages, scalars = [t.update(slot) for slot in slots], list(named.values())
    keywords = {"rule": RULES[name], "names": ("grad", *named), **switches}
    if indices is None:
        t.map_into(storages, _by_name, *storages, grad, *scalars, **keywords)
    else:
        update_rows(t, _by_name, storages, indices, [grad], scalars, **keywords)


def _by_name(
    e: Emitter, *values: Lanes, rule: Callable[..., State], names: tuple[str, ...], **switches: bool
) -> State:
    state, others = values[: -len(names)], values[-len(names) :]
    return rule(e, *state, **dict(zip(names, others)), **switches)


def _check_penalties(t: Trace, named: dict[str, Tensor], may_rest: bool) -> None:
    _require(t, named["lr"], _is_not_negative if may_rest else _is_positive)
    for name in ("l1", "l2", "l2_shrinkage"):
        if name in named:
            _require(t, named[name], _is_not_negative)
    if "lr_power" in named:
        _require(t, named["lr_power"], _is_not_positive)


def _require(t: Trace, x: Tensor, holds: Callable[[Any, Any], Any]) -> None:
    if x.known is None or not np.all(holds(None, x.known)):
        t.require(holds, x)


def _is_positive(e: Emitter, x: Lanes) -> Lanes:
    return x > 0


def _is_not_negative(e: Emitter, x: Lanes) -> Lanes:
    return x >= 0


def _is_not_positive(e: Emitter, x: Lanes) -> Lanes:
    return x <= 0

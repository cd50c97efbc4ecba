"""Ops that exist only inside the back end. The master's passes make them; no client may."""

from tfmini_core import dtypes
from tfmini_core.graph.ir import Graph
from tfmini_core.schema import (
    Effect,
    ShapeContext,
    define,
    find_schema,
    same_shape,
    unknown_shape,
)
from tfmini_core.shapes import Shape


def _gather(c: ShapeContext) -> Shape | list[Shape]:
    return find_schema("GatherV2").shape_rule(c)


def _assign(c: ShapeContext) -> Shape | list[Shape]:
    return find_schema("Assign").shape_rule(c)


define("_Arg", "-> output: T", unknown_shape, {"index": int}, Effect.STATEFUL)
define("_Retval", "input: T ->", unknown_shape, {"index": int}, Effect.STATEFUL)

# A variable's value at one moment, and GatherV2 on a variable in place.
define("_Read", "ref: ref T -> value: T", same_shape, effect=Effect.READS)
define(
    "_Gather",
    "params: ref Tparams, indices: Tindices, axis: Taxis -> output: Tparams",
    _gather,
    {"Tindices": dtypes.INTEGERS, "Taxis": dtypes.INDICES, "batch_dims": 0},
    Effect.READS,
)

# Assign and MakeIterator, which do nothing to a variable that has a value or an iterator in use.
define(
    "_ResumeVariable",
    "ref: ref T, value: T -> output_ref: ref T",
    _assign,
    {"validate_shape": True, "use_locking": True},
    Effect.WRITES,
)
define(
    "_ResumeIterator",
    "dataset: variant, iterator: resource ->",
    unknown_shape,
    effect=Effect.STATEFUL,
)

# The two ends of an edge between tasks. Those with the same `message` travel together, in the
# order of `position`.
_EDGE = {"tensor_name": str, "send_device": str, "recv_device": str, "message": int}
define("_Send", "tensor: T ->", unknown_shape, {**_EDGE, "position": int}, Effect.STATEFUL)
define("_Recv", "-> tensor: T", unknown_shape, {**_EDGE, "position": int}, Effect.BLOCKING)

# A loop. Both graphs take the loop's variables and then the captured values; `cond` gives the
# predicate, and `body` the variables' next values.
define(
    "_While",
    "initial: *T, captured: *Tcaptured -> final: *T",
    unknown_shape,
    {"cond": Graph, "body": Graph},
    Effect.STATEFUL,
)

# Nodes that a worker may compile together. The attribute `runner` runs them, dead inputs or not.
define("_Region", "inputs: *Tin -> outputs: *Tout", unknown_shape, effect=Effect.STATEFUL)

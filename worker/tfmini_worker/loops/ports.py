"""Takes the TensorArray and stack ops out of a loop's body, which leaves a graph of plain tensors.

What a round would pop or read becomes a further argument, and what it would push or write a further
result. A second graph, the scout, is the part of the loop that counts: it says, ahead of the work,
whether a round will run and which elements it will read.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tfmini_core import dtypes
from tfmini_core.ir import Graph, Node, Ref, argument, topological
from tfmini_worker.compiler.lowering import NATIVE_TYPES, can_lower
from tfmini_worker.compiler.trace import Refusal

_POP, _READ, _PUSH, _WRITE = "StackPopV2", "TensorArrayReadV3", "StackPushV2", "TensorArrayWriteV3"
_GRADIENT = "TensorArrayGradV3"


class Port(NamedTuple):
    node: Node
    handle: int  # among the loop's arguments
    source: str | None  # set if the op uses that array's gradients


class OpenLoop(NamedTuple):
    """Both graphs take the loop's arguments, then a value for each pop, then one for each read."""

    body: Graph  # gives the variables, a value for each push, an index and a value for each write
    scout: Graph  # gives the counters, the predicate, and an index for each read
    counters: list[int]  # the variables that the scout follows
    pops: list[Port]
    reads: list[Port]
    pushes: list[Port]
    writes: list[Port]


def open_loop(cond: Graph, body: Graph, arg_count: int) -> OpenLoop:
    """Raises Refusal unless every round uses the same handles in the same way."""
    if any(node.op in ("Switch", "_While") or not _is_plain(node) for node in body):
        raise Refusal("the body has a branch, a loop, or an op with no lowering")
    if not NATIVE_TYPES.issuperset(map(body.dtype, body.results)):
        raise Refusal("a loop variable is not a number")
    pops, reads, pushes, writes = (
        [_port(body, node) for node in body if node.op == op] for op in (_POP, _READ, _PUSH, _WRITE)
    )
    taken = {port.node.name: arg_count + index for index, port in enumerate(pops + reads)}
    given = [port.node.inputs[1] for port in pushes]
    given += [ref for port in writes for ref in port.node.inputs[1:3]]
    plain = body.with_nodes(
        (_without_handles(body, node, taken) for node in body),
        results=tuple(_moved(body, ref) for ref in (*body.results, *given)),
    )
    indices = [_moved(body, port.node.inputs[1]) for port in reads]
    scout, counters = _scout(cond, plain, len(body.results), indices)
    if any(port.node.name in scout.nodes for port in reads):
        raise Refusal("the loop's course depends on what it reads")
    return OpenLoop(plain, scout, counters, pops, reads, pushes, writes)


def _is_plain(node: Node) -> bool:
    if node.op in ("_Arg", "Identity", _GRADIENT):
        return True
    types = (*node.schema.input_dtypes(node.attrs), *node.dtypes)
    is_port = node.op in (_POP, _READ, _PUSH, _WRITE)
    return can_lower(node) and (is_port or dtypes.resource not in types)


def _port(body: Graph, node: Node) -> Port:
    origin, source = body.nodes[node.inputs[0].node], None
    while origin.op == "Identity" or (origin.op == _GRADIENT and source is None):
        source = origin.attrs["source"] if origin.op == _GRADIENT else source
        origin = body.nodes[origin.inputs[0].node]
    if origin.op != "_Arg":
        raise Refusal("a handle is made in the body")
    return Port(node, origin.attrs["index"], source)


def _moved(body: Graph, ref: Ref) -> Ref:
    """Only the flow is left of a TensorArrayGradV3's outputs."""
    return Ref(ref.node) if body.nodes[ref.node].op == _GRADIENT else ref


def _without_handles(body: Graph, node: Node, taken: dict[str, int]) -> Node:
    inputs = tuple(_moved(body, ref) for ref in node.inputs)
    if node.name in taken:
        return argument(node.name, taken[node.name], node.dtypes[0])
    if node.op == _PUSH:
        return node._replace(op="Identity", inputs=inputs[1:], attrs={"T": node.dtypes[0]})
    if node.op in (_WRITE, _GRADIENT):
        flow = {"dtype": dtypes.float32, "value": np.zeros((), np.float32)}
        return node._replace(op="Const", inputs=(), attrs=flow)
    if node.op == "Identity" and node.dtypes[0] is dtypes.resource:
        return node._replace(op="NoOp", inputs=(), attrs={})
    return node._replace(inputs=inputs)


def _scout(
    cond: Graph, body: Graph, variable_count: int, indices: list[Ref]
) -> tuple[Graph, list[int]]:
    if not all(node.op == "_Arg" or node.schema.pure for node in cond):
        raise Refusal("the predicate has state")
    own_args = {node.attrs["index"]: node.name for node in body.args}
    names = {node.name: f"cond#{node.name}" for node in cond}
    names |= {n.name: own_args.get(n.attrs["index"], names[n.name]) for n in cond.args}
    renamed = [node.redirected(names)._replace(name=names[node.name]) for node in cond]
    nodes = {node.name: node._replace(controls=(), after=()) for node in (*renamed, *body)}
    wanted = [Ref(names[cond.results[0].node], cond.results[0].port), *indices]
    counters: list[int] = []
    while True:
        results = (*(body.results[index] for index in counters), *wanted)
        needed = topological(nodes, [ref.node for ref in results])
        scout = body.with_nodes(needed, results=results, targets=(), name=cond.name)
        found = [n.attrs["index"] for n in scout.args if n.attrs["index"] < variable_count]
        if found == counters:
            break
        counters = found
    # It also runs for rounds that turn out not to come.
    if not all(node.op == "_Arg" or node.schema.pure for node in scout):
        raise Refusal("the loop's course depends on state")
    if any(body.dtype(body.results[index]).is_floating for index in counters):
        raise Refusal("the loop's course depends on its work, which the scout would repeat")
    return scout, counters

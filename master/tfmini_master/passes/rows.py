"""Makes a look-up in another task's table ask for each row only once."""

from collections import defaultdict

import numpy as np

from tfmini_core import dtypes
from tfmini_core.graph.devices import cpu_beside, is_gpu, task_of
from tfmini_core.graph.ir import Graph, Node, Ref
from tfmini_master.passes.builders import constant, make


def deduplicate_rows(graph: Graph) -> Graph:
    """Runs after placement. The ids are made unique where the rows are wanted."""
    graph = graph.with_bodies(deduplicate_rows)
    if not any(node.op == "_Gather" for node in graph):
        return graph
    users: dict[str, list[Node]] = defaultdict(list)
    for node in graph:
        for ref in node.inputs:
            users[ref.node].append(node)
    nodes: list[Node] = []
    moved: dict[str, str] = {}
    for node in graph:
        if node.after:  # a write waits for the look-up itself, which stays on its task
            node = node._replace(after=tuple(moved.get(name, name) for name in node.after))
        if node.op == "_Gather" and _is_remote_row_lookup(graph, node, users[node.name]):
            device = users[node.name][0].device
            # The number of distinct rows changes with each step, which a GPU would compile for.
            nodes += _rewritten(node, cpu_beside(device) if is_gpu(device) else device)
            moved[node.name] = f"{node.name}/_rows"
        else:
            nodes.append(node)
    return graph.with_nodes(nodes)


def _is_remote_row_lookup(graph: Graph, gather: Node, users: list[Node]) -> bool:
    _, ids, axis = (graph.nodes[ref.node] for ref in gather.inputs)
    tasks = {task_of(user.device) for user in users} | {task_of(ids.device)}
    return (
        bool(users)
        and len(tasks) == 1
        and task_of(gather.device) not in tasks
        and axis.op == "Const"
        and axis.attrs["value"].tolist() == 0
        and gather.attrs["batch_dims"] == 0
        and gather.attrs["Tindices"] in dtypes.INDICES
    )


def _rewritten(gather: Node, device: str) -> list[Node]:
    table, ids, axis = gather.inputs
    id_type, here = gather.attrs["Tindices"], Node("", "NoOp", device=device, origin=gather.origin)
    vector, flat, distinct, shape, places, rows = (
        f"{gather.name}/_{part}"
        for part in ("vector", "flat", "distinct", "shape", "places", "rows")
    )
    return [
        constant(vector, np.array([-1], np.int32), here),
        make(flat, "Reshape", (ids, Ref(vector)), here, T=id_type),
        make(distinct, "Unique", (Ref(flat),), here, T=id_type),
        make(shape, "Shape", (ids,), here, T=id_type),
        make(places, "Reshape", (Ref(distinct, 1), Ref(shape)), here, T=dtypes.int32),
        gather._replace(name=rows, inputs=(table, Ref(distinct), axis)),
        make(
            gather.name,
            "GatherV2",
            (Ref(rows), Ref(places), axis),
            here,
            Tparams=gather.attrs["Tparams"],
            Tindices=dtypes.int32,
            Taxis=gather.attrs["Taxis"],
        ),
    ]

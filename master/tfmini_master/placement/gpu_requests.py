"""Which tasks a step must ask about their GPUs, and which requests for a GPU are refused."""

from collections.abc import Mapping

from tfmini_core import dtypes
from tfmini_core.cluster.gpus import TaskGpus
from tfmini_core.errors import InvalidArgumentError
from tfmini_core.graph.devices import parse_device, task_of
from tfmini_core.graph.ir import Node
from tfmini_core.schema import Effect, Trait
from tfmini_master.passes.builders import COLOCATION
from tfmini_master.placement.place import Constraint, Placement, placed_nodes

_SOFTLY = "set allow_soft_placement=True in the session's ConfigProto"
# Under a block that asks for a GPU, these make and carry the messages of assertions.
_MAY_HOLD_STRINGS = {"Const", "_Arg", "Identity", "IdentityN", "Switch", "Merge", "Assert"}


def is_on_ps(device: str) -> bool:
    return parse_device(device).job == "ps"


def tasks_to_ask(placement: Placement) -> dict[str, int]:
    """Those whose GPUs the step could use, each with how many of them it names."""
    graph = placement.graph
    # Any other constant or argument is copied to its users, so its own task may have no part.
    wanted = (graph.nodes[name] for name in (*graph.targets, *(ref.node for ref in graph.results)))
    working = (node for node in placed_nodes(graph) if node.op not in ("Const", "_Arg"))
    devices = dict.fromkeys(node.device for node in (*wanted, *working))
    tasks = {task_of(device): 0 for device in devices if not is_on_ps(device)}
    for constraint in _gpu_constraints(placement):
        task = task_of(constraint.cpu)
        tasks[task] = max(tasks.get(task, 0), (constraint.request.device_index or 0) + 1)
    return tasks


def check_requests(placement: Placement, gpus: Mapping[str, TaskGpus], soft: bool) -> None:
    for node, request, cpu, _ in [] if soft else _gpu_constraints(placement):
        task, opening = task_of(cpu), f"cannot place it on {request}"
        count, why_none, fix = len(gpus[task].cards), gpus[task].why_none, gpus[task].fix
        if not count:
            cause = f"{opening}: {task} has no GPU, because {why_none}"
            raise InvalidArgumentError.at(node, cause, f"{fix}, or {_SOFTLY}" if fix else _SOFTLY)
        if (request.device_index or 0) >= count:
            has = "only GPU:0" if count == 1 else f"GPU:0 to GPU:{count - 1}"
            cause = f"{opening}: on {task} the session has {has}"
            raise InvalidArgumentError.at(node, cause, f"correct the tf.device block, or {_SOFTLY}")
        # An op that is colocated has only inherited its partner's request.
        if COLOCATION not in node.attrs and (reason := _why_cpu_only(node)):
            cause = f"{opening}: {reason}, so it runs only on a CPU"
            raise InvalidArgumentError.at(
                node, cause, f"build it under tf.device('/cpu:0'), or {_SOFTLY}"
            )


def _gpu_constraints(placement: Placement) -> list[Constraint]:
    return [
        constraint
        for constraint in placement.constraints.values()
        if constraint.request.device_type == "GPU"
    ]


def _why_cpu_only(node: Node) -> str:
    """Empty for an op on numbers, even one that we cannot run on a GPU: TensorFlow may."""
    if Trait.CALLS_PYTHON in node.schema.traits:
        return "it calls Python"
    if node.schema.effect is Effect.HANDLE and node.op != "VariableV2":
        return "its state is in the host's memory"
    if "output_shapes" in node.schema.attrs and dtypes.variant in node.dtypes:
        return "it makes a dataset"
    types = (*node.schema.input_dtypes(node.attrs), *node.dtypes)
    if node.op not in _MAY_HOLD_STRINGS and any(x.base_dtype is dtypes.string for x in types):
        return "it works on strings"
    return ""

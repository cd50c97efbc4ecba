"""The stages from a graph and its arguments to an Executable, in order."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import Any, NamedTuple

from tfmini_core import settings
from tfmini_core.ir import Graph
from tfmini_worker.compiler import schedule
from tfmini_worker.compiler.boundary import Boundary, Finish
from tfmini_worker.compiler.codegen import build_kernel
from tfmini_worker.compiler.executable import Executable
from tfmini_worker.compiler.fusion import fuse
from tfmini_worker.compiler.native.emitter import Kernel
from tfmini_worker.compiler.native.target import current_target
from tfmini_worker.compiler.recipes import Launch, describe
from tfmini_worker.compiler.signatures import Signature
from tfmini_worker.compiler.specialize import Doomed, Obstacles, Walk
from tfmini_worker.compiler.steps import Step
from tfmini_worker.compiler.trace import Trace
from tfmini_worker.environment import Environment


class Lowered(NamedTuple):
    trace: Trace
    boundary: Boundary
    launches: list[Launch]
    kernels: list[Kernel]


def compile_graph(
    graph: Graph,
    env: Environment,
    args: Sequence[Any],
    signature: Signature,
    finish: Finish | None,
) -> Executable | Obstacles | None:
    """Code for arguments like `args`, or what stands in the way, or None if NumPy must run them.

    The code passes its results through `finish`, unless they are all fresh arrays.
    """
    lowered = lower_graph(graph, env, args, signature)
    dump(graph.name or "a graph", lowered)
    if not isinstance(lowered, Lowered):
        return lowered
    executable = Executable(*lowered, finish)
    return executable if executable.fits else None  # the reference may fit, or names the node


def lower_graph(
    graph: Graph, env: Environment, args: Sequence[Any], signature: Signature
) -> Lowered | Obstacles | None:
    """`compile_graph`, short of machine code, so the target need not be this machine."""
    t = Trace(current_target(), env)
    try:
        boundary = Boundary(t, args, signature)
        walk = Walk(t, graph, boundary.values)
        results = walk.run(is_all_or_nothing=bool(signature.varying))
    except Doomed:
        return None
    obstacles = walk.obstacles
    if obstacles:
        return obstacles
    for ref, result in zip(graph.results, results):
        t.node = ref.node
        if not boundary.add_result(result):
            obstacles.refused[ref.node] = "its result exists only inside compiled code"

    steps, unsafe = ordered_steps(t)
    names = list(graph.nodes)
    for index, step in enumerate(t.steps) if unsafe else ():
        if step in unsafe:
            name = names[bisect.bisect(walk.first_steps, index) - 1]
            obstacles.refused[name] = "it could fail after a variable has changed"
    return obstacles or generate(t, boundary, steps)


def ordered_steps(t: Trace) -> tuple[list[Step], set[Step]]:
    """The steps to run, and any of them that could fail too late to be redone."""
    early, late = schedule.split_at_effects(schedule.without_unused(t.steps))
    unsafe = {step for step in late if step.can_fail}
    return schedule.without_snapshots(early + late, t.snapshots), unsafe


def generate(t: Trace, boundary: Boundary, steps: Sequence[Step]) -> Lowered:
    launches = list(describe(fuse(steps)))
    return Lowered(t, boundary, launches, [build_kernel(x.recipe, t.target) for x in launches])


def dump(title: str, lowered: Lowered | Obstacles | None) -> None:
    if settings.debugging("ir"):
        settings.dump(f"ir of {title}", _explain(lowered))


def _explain(lowered: Lowered | Obstacles | None) -> str:
    if lowered is None:
        return (
            "not compiled: a variable is uninitialized, or the reference will refuse these inputs"
        )
    if isinstance(lowered, Obstacles):
        lines = [f"left to NumPy: {name}, as {why}" for name, why in lowered.refused.items()]
        lines += [f"cut after: {name}" for name in sorted(lowered.cuts)]
        lines += [f"specialised on the value of argument {i}" for i in sorted(lowered.keyed)]
        return "\n".join(lines)
    pairs = zip(lowered.launches, lowered.kernels)
    lines = [f"; {kernel.symbol[:9]}: {' '.join(launch.nodes)}" for launch, kernel in pairs]
    return "\n".join([*lines, *dict.fromkeys(kernel.ir for kernel in lowered.kernels)])

"""The stages from a graph and a signature to a variant of its code, in order."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tfmini_core.graph.ir import Graph
from tfmini_core.system import settings
from tfmini_worker.compiler.boundary import Finish
from tfmini_worker.compiler.boundary.arguments import Boundary, Variant
from tfmini_worker.compiler.boundary.signatures import Signature
from tfmini_worker.compiler.cpu.backend import LateCheck, Module, generate
from tfmini_worker.compiler.cpu.executable import Executable, loading_runtime
from tfmini_worker.compiler.ir.printing import format_program
from tfmini_worker.compiler.ir.program import Program
from tfmini_worker.compiler.ir.pruning import prune
from tfmini_worker.compiler.ir.verify import verify
from tfmini_worker.compiler.native.target import current_target
from tfmini_worker.compiler.regions import obstacles
from tfmini_worker.compiler.tracing.scopes import InvalidInputs
from tfmini_worker.compiler.tracing.trace import Trace
from tfmini_worker.compiler.tracing.walk import Walk
from tfmini_worker.gpu.graphs import gpu_of
from tfmini_worker.state.environment import Environment


class Refusals(dict[str, str]):
    """The graph must be cut into regions. These nodes stay outside them, each for its reason."""


class Traced(NamedTuple):
    program: Program
    boundary: Boundary
    nodes: list[str]


def compile_graph(
    graph: Graph,
    env: Environment,
    signature: Signature,
    finish: Finish | None,
) -> Variant | Refusals | None:
    """None means that NumPy's kernels will raise an error, first set a variable, or need less."""
    title = graph.name or "a graph"
    try:
        traced = trace_graph(graph, env, signature)
    except InvalidInputs as error:
        _dump("ir", title, "not compiled, as {}".format, error)
        return None
    outcome: Variant | Refusals | None
    if isinstance(traced, Refusals):
        outcome = traced
    else:
        _dump("ir", title, format_program, traced.program)
        is_for_gpu = gpu_of(graph)
        outcome = (
            _for_gpu(traced, graph, env, finish)
            if is_for_gpu
            else _for_cpu(traced, env, finish, title)
        )
    if isinstance(outcome, Refusals):
        _dump("ir", title, _format_refusals, outcome)
    return outcome


def _for_cpu(
    traced: Traced, env: Environment, finish: Finish | None, title: str
) -> Variant | Refusals | None:
    with loading_runtime(current_target()):
        try:
            module = generate(traced.program, current_target())
        except LateCheck as late:
            reason = "it could fail after a variable has changed"
            return Refusals(dict.fromkeys(late.nodes, reason))
        _dump("llvm", title, _format_module, module)
        code = Executable(module, env, traced.nodes, recycles=finish is None)
    return traced.boundary.variant(code, finish) if code.is_within_limit else None


def _for_gpu(traced: Traced, graph: Graph, env: Environment, finish: Finish | None) -> Variant:
    from tfmini_worker.compiler.xla import executable  # which imports JAX

    covered = set(traced.nodes)
    nodes = {node.name: node for node in graph.walk() if node.name in covered}
    code = executable.Executable(traced.program, gpu_of(graph), env, nodes, finish is None)
    return traced.boundary.variant(code, finish)


def trace_graph(graph: Graph, env: Environment, signature: Signature) -> Traced | Refusals:
    """The part that is the same for every target."""
    if (found := obstacles(graph)) is not None:
        return Refusals(found)
    followed: set[int] = set()
    while True:  # until the trace has the value of every argument that it can use
        t = Trace(env, gpu_of(graph))
        boundary = Boundary(t, signature, followed)
        walk = Walk(t, graph, boundary.values)
        results = walk.run()
        if not t.wanted:
            break
        followed.update(boundary.inputs[x] for x in t.wanted)
    refusals = Refusals(walk.refused)
    for ref, result in zip(graph.results, results):
        if not boundary.add_result(result):
            refusals[ref.node] = "its result exists only inside compiled code"
    if refusals:
        return refusals
    program = _checked(prune(_checked(boundary.program(), "tracing")), "pruning")
    return Traced(program, boundary, list(t.covered))


def _checked(program: Program, stage: str) -> Program:
    if settings.debugging("verify"):
        verify(program, stage)
    return program


def _dump(topic: str, title: str, show: Callable[[Any], str], subject: object) -> None:
    if settings.debugging(topic):
        settings.dump(f"{topic} of {title}", show(subject))


def _format_refusals(refusals: Refusals) -> str:
    return "\n".join(f"left to NumPy: {name}, as {why}" for name, why in refusals.items())


def _format_module(module: Module) -> str:
    lines = []
    for index, kernel in enumerate(module.kernels):
        recipe, launch = module.assembly.entries[index][0], module.assembly.launches.get(index)
        nodes = dict.fromkeys(step.node for step in launch.group.steps) if launch else ()
        name = recipe.emit.__name__ if recipe.emit else "map"
        lines.append(f"; {index} {kernel.symbol[:9]} {name}: {' '.join(nodes)}")
    return "\n".join([*lines, *dict.fromkeys(kernel.ir for kernel in module.kernels)])

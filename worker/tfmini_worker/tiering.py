"""Chooses how a registered part is run."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tfmini_core.dtypes import Array
from tfmini_core.ir import Graph
from tfmini_worker.environment import Environment, Step
from tfmini_worker.executor import Program, owned

Runner: TypeAlias = Callable[[Sequence[Array], Step], list[Array]]


def make_runner(graph: Graph, env: Environment) -> Runner:
    """The runner's results belong to its caller."""
    program = Program(graph, env)
    return lambda args, step: owned(program.run(args, step))

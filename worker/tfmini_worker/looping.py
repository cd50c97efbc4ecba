"""Runs a `_While` that is not part of a compiled region: round by round, or many natively."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from tfmini_core.ir import Graph
from tfmini_worker.compiler.heat import Heat
from tfmini_worker.compiler.signatures import Signature
from tfmini_worker.environment import Environment, Step
from tfmini_worker.tiering import guarded, make_body_runner

_MOST_VARIANTS = 8
_SIGNATURE = Signature()


class Loop:
    def __init__(self, cond: Graph, body: Graph, env: Environment) -> None:
        self._graphs, self._env = (cond, body), env
        self._asked, lean_cond = _without_unused_args(cond)
        self._cond, self._body = make_body_runner(lean_cond, env), make_body_runner(body, env)
        self._lock = threading.Lock()
        self._heat = Heat(body)
        self._variants: dict[Hashable, Callable[[Sequence[Any], Step], Any]] = {}
        self._may_compile = env.jit is not False

    def run(self, variables: list[Any], captured: list[Any], step: Step) -> list[Any]:
        for number in itertools.count():
            step.cancellation.check()
            iteration = step.in_iteration(number)
            args = variables + captured
            (predicate,) = self._cond([args[index] for index in self._asked], iteration)
            del args
            if predicate.shape:
                raise ValueError(f"the predicate must be a scalar, but has shape {predicate.shape}")
            if not predicate:
                break
            if self._may_compile or self._variants:
                variables, is_done = self._run_natively(variables, captured, step)
                if is_done:
                    continue
            variables = self._body(variables + captured, iteration)
        return variables

    def _run_natively(
        self, variables: list[Any], captured: list[Any], step: Step
    ) -> tuple[list[Any], bool]:
        """The variables after some rounds, and False if the next is still to be run."""
        if not all(isinstance(x, np.ndarray) for x in variables):
            self._may_compile = False
            return variables, False
        key = tuple((x.shape, x.dtype) for x in variables), _SIGNATURE.key(captured)
        rounds = self._variants.get(key) or self._warm_up(key, variables, captured)
        if rounds is None:
            return variables, False
        variables = _own_copies(variables)
        return variables, rounds(variables + captured, step) is not None

    def _warm_up(self, key: Hashable, variables: list[Any], captured: list[Any]) -> Any:
        with self._lock:
            if key in self._variants or not self._may_compile:
                return self._variants.get(key)
            if not (self._env.jit or self._heat.note_run(key, variables + captured, 0)):
                return None
            from tfmini_worker.compiler.rounds import compile_rounds

            args = _own_copies(variables) + captured
            rounds = guarded(self._env, lambda: compile_rounds(*self._graphs, self._env, args))
            self._heat.note_compiled(key)
            if rounds is not None:
                self._variants[key] = rounds
            self._may_compile = rounds is not None and len(self._variants) < _MOST_VARIANTS
            return rounds


def _without_unused_args(graph: Graph) -> tuple[list[int], Graph]:
    """Also says which are left. A predicate reads few, and each would be looked at every round."""
    used = {name for node in graph for name in node.predecessors}
    used.update(graph.targets, (ref.node for ref in graph.results))
    kept = [node for node in graph.args if node.name in used]
    renumbered = [node.with_attrs(index=index) for index, node in enumerate(kept)]
    rest = [node for node in graph if node.op != "_Arg"]
    return [int(node.attrs["index"]) for node in kept], graph.with_nodes(renumbered + rest)


def _own_copies(arrays: Sequence[Any]) -> list[Any]:
    return [x.copy(order="C") for x in arrays]

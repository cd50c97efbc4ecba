"""Runs a loop round by round until it is hot, and then many rounds in each native call.

A loop of plain tensors is repeated by the native code itself. One that uses TensorArrays or stacks
goes in stretches.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfmini_core import dtypes
from tfmini_core.ir import Graph
from tfmini_worker.compiler.attempts import Attempts, Job
from tfmini_worker.compiler.heat import Heat, StretchHeat
from tfmini_worker.compiler.signatures import Signature
from tfmini_worker.environment import Environment, Step
from tfmini_worker.tiering import make_body_runner

if TYPE_CHECKING:
    from tfmini_worker.loops.stretches import Stretch

_MOST_VARIANTS = 8
_SIGNATURE = Signature()


class Loop:
    def __init__(self, cond: Graph, body: Graph, env: Environment) -> None:
        self._graphs, self._env = (cond, body), env
        self._asked, lean_cond = _without_unused_args(cond)
        self._cond, self._body = make_body_runner(lean_cond, env), make_body_runner(body, env)
        self._attempts = Attempts(env)
        self._heat = Heat(body)
        self._variants: dict[Hashable, Callable[[Sequence[Any], Step], Any]] = {}
        has_handles = any(node.dtypes == (dtypes.resource,) for node in body.used_args)
        self._may_compile = env.jit is not False and not has_handles
        # None until the loop has been looked into.
        self._stretches: list[Stretch] | None = None if has_handles and env.jit is not False else []
        self._stretch_heat = StretchHeat()

    def run(self, variables: list[Any], captured: list[Any], step: Step) -> list[Any]:
        if self._stretches == []:
            return self._run_rounds(variables, captured, step, itertools.count())[0]
        key = _SIGNATURE.key(variables + captured)
        cold = 0 if self._env.jit else self._stretch_heat.rounds_to_go(key)
        variables, done = self._run_rounds(variables, captured, step, range(cold))
        self._stretch_heat.note_rounds(key, done)
        if done < cold:
            return variables
        for stretch in self._find_stretches(len(variables) + len(captured), step):
            while (after := stretch.run(variables + captured, step)) is not None:
                variables, done = after, done + stretch.length
                step.cancellation.check()
        return self._run_rounds(variables, captured, step, itertools.count(done))[0]

    def _find_stretches(self, arg_count: int, step: Step) -> list[Stretch]:
        def make() -> None:
            from tfmini_worker.loops.stretches import make_stretches

            self._stretches = make_stretches(*self._graphs, self._env, arg_count)

        self._attempts.consider(lambda: make if self._stretches is None else None, step)
        return self._stretches or []

    def _run_rounds(
        self, variables: list[Any], captured: list[Any], step: Step, numbers: Iterable[int]
    ) -> tuple[list[Any], int]:
        """Until the numbers or the loop run out. Also gives how many numbers were used."""
        done = 0
        for number in numbers:
            step.cancellation.check()
            iteration = step.in_iteration(number)
            args = variables + captured
            (predicate,) = self._cond([args[index] for index in self._asked], iteration)
            del args
            if predicate.shape:
                raise ValueError(f"the predicate must be a scalar, but has shape {predicate.shape}")
            if not predicate:
                break
            done += 1
            if self._may_compile or self._variants:
                variables, is_done = self._run_natively(variables, captured, step)
                if is_done:
                    continue
            variables = self._body(variables + captured, iteration)
        return variables, done

    def _run_natively(
        self, variables: list[Any], captured: list[Any], step: Step
    ) -> tuple[list[Any], bool]:
        """The variables after some rounds, and False if the next is still to be run."""
        if not all(isinstance(x, np.ndarray) for x in variables):
            self._may_compile = False
            return variables, False
        key = tuple((x.shape, x.dtype) for x in variables), _SIGNATURE.key(captured)
        if key not in self._variants:
            self._attempts.consider(lambda: self._decide(key, variables + captured), step)
        if (rounds := self._variants.get(key)) is None:
            return variables, False
        copies = [x.copy(order="C") for x in variables]  # which the code changes in place
        return copies, rounds(copies + captured, step) is not None

    def _decide(self, key: Hashable, args: list[Any]) -> Job | None:
        if key in self._variants or not self._may_compile:
            return None
        if not (self._env.jit or self._heat.note_run(key, args, 0)):
            return None
        return functools.partial(self._compile_rounds, key, _SIGNATURE.stand_ins(args))

    def _compile_rounds(self, key: Hashable, args: list[Any]) -> None:
        from tfmini_worker.compiler.rounds import compile_rounds

        rounds = compile_rounds(*self._graphs, self._env, args)
        self._heat.note_compiled(key)
        if rounds is not None:
            self._variants[key] = rounds
        self._may_compile = rounds is not None and len(self._variants) < _MOST_VARIANTS


def _without_unused_args(graph: Graph) -> tuple[list[int], Graph]:
    """Also says which are left. A predicate reads few, and each would be looked at every round."""
    kept = graph.used_args
    renumbered = [node.with_attrs(index=index) for index, node in enumerate(kept)]
    rest = [node for node in graph if node.op != "_Arg"]
    return [int(node.attrs["index"]) for node in kept], graph.with_nodes(renumbered + rest)

"""Runs a loop round by round until it is hot, and then many rounds in each native call.

A loop of plain tensors is repeated by the native code itself. One that uses TensorArrays or stacks
goes in stretches.
"""

from __future__ import annotations

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfmini_core import dtypes
from tfmini_core.ir import Graph
from tfmini_worker.compiler.heat import Heat
from tfmini_worker.compiler.signatures import Signature
from tfmini_worker.environment import Environment, Step
from tfmini_worker.tiering import guarded, make_body_runner

if TYPE_CHECKING:
    from tfmini_worker.loops.stretches import Stretch

_MOST_VARIANTS = 8
# The overhead of so many rounds with the same shapes is about what compiling costs.
_ROUNDS_BEFORE_STRETCHES = 1000
_MOST_COUNTED = 1024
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
        has_handles = any(node.dtypes == (dtypes.resource,) for node in body.used_args)
        # None until the loop has been looked into.
        self._stretches: list[Stretch] | None = None if has_handles and self._may_compile else []
        self._rounds_run: Counter[Hashable] = Counter()

    def run(self, variables: list[Any], captured: list[Any], step: Step) -> list[Any]:
        if self._stretches == []:
            return self._run_rounds(variables, captured, step, itertools.count())[0]
        if len(self._rounds_run) >= _MOST_COUNTED:
            self._rounds_run.clear()
        key = _SIGNATURE.key(variables + captured)
        # Where shapes come and go, compiling for each must stay a small share of the time.
        due = _ROUNDS_BEFORE_STRETCHES * min(max(len(self._rounds_run), 1), _MOST_VARIANTS)
        cold = 0 if self._env.jit else max(due - self._rounds_run[key], 0)
        variables, done = self._run_rounds(variables, captured, step, range(cold))
        self._rounds_run[key] += done
        if done < cold:
            return variables
        for stretch in self._find_stretches(len(variables) + len(captured)):
            while (after := stretch.run(variables + captured, step)) is not None:
                variables, done = after, done + stretch.length
                step.cancellation.check()
        return self._run_rounds(variables, captured, step, itertools.count(done))[0]

    def _find_stretches(self, arg_count: int) -> list[Stretch]:
        from tfmini_worker.loops.stretches import make_stretches

        with self._lock:
            if self._stretches is None:
                made = guarded(
                    self._env, lambda: make_stretches(*self._graphs, self._env, arg_count)
                )
                self._stretches = made or []
            return self._stretches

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
    kept = graph.used_args
    renumbered = [node.with_attrs(index=index) for index, node in enumerate(kept)]
    rest = [node for node in graph if node.op != "_Arg"]
    return [int(node.attrs["index"]) for node in kept], graph.with_nodes(renumbered + rest)


def _own_copies(arrays: Sequence[Any]) -> list[Any]:
    return [x.copy(order="C") for x in arrays]

"""Runs a graph on the NumPy kernels while it is cold, and as native code once it is hot.

A graph that is not all compilable is cut into regions, each with a runner of its own. One that is
keeps a variant for each signature of its arguments that has been common enough.
"""

from __future__ import annotations

import functools
import logging
import threading
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from tfmini_core.ir import Graph
from tfmini_worker.compiler.heat import Heat
from tfmini_worker.compiler.signatures import Signature, count_rows, layout
from tfmini_worker.environment import Environment, Step
from tfmini_worker.executor import Program, owned, refuse_dead

T = TypeVar("T")
Runner: TypeAlias = Callable[[Sequence[Any], Step], list[Any]]
_Variant: TypeAlias = Callable[[Sequence[Any], Step], list[Any] | None]

_MOST_VARIANTS = 32
_MOST_DEPTH = 12  # of regions cut from regions
_RUNS_BEFORE_CUTTING = 8  # a graph that receives its inputs does not show how much work they are

_log = logging.getLogger("tfmini")


def make_runner(graph: Graph, env: Environment) -> Runner:
    """Runs a task's part of a step, on any number of threads. The results belong to the caller."""
    return _Tiers(graph, env, lambda results: owned(refuse_dead(graph, results))).run


def make_body_runner(graph: Graph, env: Environment) -> Runner:
    """Runs a graph inside a step. The results may be views of anything."""
    return _Tiers(graph, env, functools.partial(refuse_dead, graph)).run


def guarded(
    env: Environment, attempt: Callable[[], T], give_up: Callable[[], None] = lambda: None
) -> T | None:
    """A fault in the compiler costs speed, and not the step, unless TFMINI_JIT=1 insists."""
    try:
        return attempt()
    except Exception:
        if env.jit:
            raise
        _log.warning("tfmini could not compile a graph, which runs in NumPy", exc_info=True)
        give_up()
        return None


class _Tiers:
    def __init__(
        self,
        graph: Graph,
        env: Environment,
        finish: Callable[[list[Any]], list[Any]],
        depth: int = 0,
        is_hot: bool = False,
    ) -> None:
        """`finish` sees all results but the fresh arrays of compiled code."""
        self._graph, self._env, self._finish, self._depth = graph, env, finish, depth
        self._lock = threading.Lock()
        self._heat = Heat(graph, is_prepaid=is_hot)
        self._is_whole = depth > 0  # False until that has been looked into
        self._signature = Signature()
        self._variants: dict[Hashable, _Variant] = {}
        self._compilations = self._compiled_runs = 0
        self._rows: list[int] | None = None if env.jit else []  # None once they must not vary
        # A graph that the executor refuses is refused at once. A region may never need it.
        self._program = None if depth else Program(graph, env)
        # Once nothing more will be compiled at this level, this runs every step.
        self._settled: Runner | None = self._interpret if env.jit is False else None

    def run(self, args: Sequence[Any], step: Step) -> list[Any]:
        if self._settled is not None:
            return self._settled(args, step)
        signature = self._signature
        try:
            key = tuple(map(layout, args)) if signature.is_plain else signature.key(args)
        except AttributeError:  # not every argument is an array
            key = signature.key(args)
        variant = self._variants.get(key) or self._warm_up(args)
        if variant is not None:
            results = variant(args, step)
            if results is not None:
                self._compiled_runs += 1
                return results
            if getattr(variant, "is_stale", False):
                self._variants.pop(key, None)
        return self._interpret(args, step)

    def _interpret(self, args: Sequence[Any], step: Step) -> list[Any]:
        program = self._program = self._program or Program(self._graph, self._env)
        return self._finish(program.run(args, step))

    def _warm_up(self, args: Sequence[Any]) -> _Variant | None:
        """Counts a run, and compiles when that is due. Other threads do not wait for it."""
        if self._compilations >= _MOST_VARIANTS or not self._lock.acquire(bool(self._env.jit)):
            return None
        try:
            return self._settled or guarded(self._env, lambda: self._consider(args), self._give_up)
        finally:
            self._lock.release()

    def _give_up(self) -> None:
        self._compilations = _MOST_VARIANTS

    def _consider(self, args: Sequence[Any]) -> _Variant | None:
        if self._rows is not None:
            self._signature = self._signature.widened(args, self._rows)
            self._rows = count_rows(args)
        key = self._signature.key(args)
        if key in self._variants:
            return self._variants[key]
        compiled_runs, self._compiled_runs = self._compiled_runs, 0
        is_hot = self._env.jit or self._heat.note_run(key, args, compiled_runs)
        if not self._is_whole and (is_hot or self._heat.runs >= _RUNS_BEFORE_CUTTING):
            from tfmini_worker.compiler.regions import is_whole

            self._is_whole = is_whole(self._graph)
            if not self._is_whole:
                self._settled = self._cut(is_hot)
                return self._settled
        return self._compile(args) if is_hot else None

    def _compile(self, args: Sequence[Any]) -> _Variant | None:
        from tfmini_worker.compiler.pipeline import compile_graph
        from tfmini_worker.compiler.specialize import Obstacles

        signature = self._signature
        outcome = compile_graph(self._graph, self._env, args, signature, self._finish)
        while isinstance(outcome, Obstacles) and not outcome.keyed <= signature.keyed:
            signature = replace(signature, keyed=signature.keyed | outcome.keyed)
            outcome = compile_graph(self._graph, self._env, args, signature, self._finish)
        if signature.varying and not callable(outcome):
            self._signature, self._rows = Signature(self._signature.keyed), None
            self._heat.forget_counts()
            return None
        self._heat.note_compiled(self._signature.key(args))
        self._signature = signature
        if outcome is None:
            return None
        variant: _Variant = self._interpret
        if not isinstance(outcome, Obstacles):
            variant = outcome
        elif self._depth < _MOST_DEPTH:
            # Other arguments would meet much the same obstacles, and the regions tell them apart.
            variant = self._settled = self._cut(True, outcome.refused, outcome.cuts)
        self._variants[signature.key(args)] = variant
        self._compilations += 1
        return variant

    def _cut(
        self, is_hot: bool, refused: Collection[str] = (), cuts: Collection[str] = ()
    ) -> Runner:
        from tfmini_worker.compiler.regions import split

        env, finish = self._env, self._finish

        def run_region(region: Graph) -> Runner:
            return _Tiers(region, env, list, self._depth + 1, is_hot).run

        program = Program(split(self._graph, run_region, refused, cuts, bool(env.jit)), env)
        self._program = None
        return lambda args, step: finish(program.run(args, step))

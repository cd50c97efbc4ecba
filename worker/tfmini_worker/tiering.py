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
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from tfmini_core.ir import Graph
from tfmini_core.watching import is_watched
from tfmini_worker.compiler.heat import Heat
from tfmini_worker.compiler.signatures import ShapeWatch, Signature, count_rows
from tfmini_worker.environment import Environment, Step
from tfmini_worker.executor import Program, owned, refuse_dead

if TYPE_CHECKING:
    from tfmini_worker.compiler.executable import Executable
    from tfmini_worker.compiler.specialize import Obstacles

T = TypeVar("T")
Runner: TypeAlias = Callable[[Sequence[Any], Step], list[Any]]
_Variant: TypeAlias = Callable[[Sequence[Any], Step], list[Any] | None]

_MOST_VARIANTS = 32
_RUNS_WATCHED = 8
_MOST_DEPTH = 12  # of regions cut from regions

_log = logging.getLogger("tfmini")


def make_runner(graph: Graph, env: Environment) -> Runner:
    """Runs a task's part of a step, on any number of threads. The results belong to the caller."""
    if is_watched(graph):  # compiled code never stores the tensors that a debugger wants
        env = replace(env, jit=False)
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
        finish: Callable[[list[Any]], list[Any]] | None,
        depth: int = 0,
        is_hot: bool = False,
    ) -> None:
        """`finish` sees all results but the fresh arrays of compiled code. A region has none."""
        self._graph, self._env, self._finish, self._depth = graph, env, finish, depth
        self._lock = threading.Lock()
        self._heat = Heat(graph, is_prepaid=is_hot)
        self._is_whole = depth > 0  # False until that has been looked into
        self._is_settled = env.jit is False  # nothing more will be compiled at this level
        # What runs without a variant. A part that the executor refuses is refused at once.
        self._program = None if depth else Program(graph, env)
        self._variants: dict[Hashable, _Variant] = {}
        self._compilations = self._compiled_runs = 0
        self._signature = Signature()
        # When shapes keep changing, one variant for any number of rows is tried. Failing that,
        # the watch finds the nodes whose shapes do not change.
        self._loose: Signature | None = Signature()
        self._rows: list[list[int]] = []  # of the arguments of the last few runs
        self._watch: ShapeWatch | None = ShapeWatch()

    def run(self, args: Sequence[Any], step: Step) -> list[Any]:
        if self._is_settled:
            return self._interpret(args, step)
        variant = self._variants.get(self._signature.key(args)) or self._warm_up(args)
        if variant is not None:
            results = variant(args, step)
            if results is not None:
                self._compiled_runs += 1
                return results
            if getattr(variant, "is_stale", False):
                self._variants = {}
        return self._interpret(args, step)

    def _interpret(self, args: Sequence[Any], step: Step) -> list[Any]:
        if self._program is None:
            self._program = Program(self._graph, self._env)
        results = self._program.run(args, step)
        return results if self._finish is None else self._finish(results)

    def _warm_up(self, args: Sequence[Any]) -> _Variant | None:
        """Counts a run, and compiles when that is due. Other threads do not wait for it."""
        loose = self._loose
        if loose and loose.varying and (variant := self._variants.get(loose.key(args))):
            return variant
        if self._compilations >= _MOST_VARIANTS or not self._lock.acquire(bool(self._env.jit)):
            return None
        try:
            return guarded(self._env, lambda: self._consider(args), self._give_up)
        finally:
            self._lock.release()

    def _give_up(self) -> None:
        self._compilations = _MOST_VARIANTS

    def _consider(self, args: Sequence[Any]) -> _Variant | None:
        key, heat = self._signature.key(args), self._heat
        if self._is_settled or key in self._variants:  # another thread got there first
            return self._variants.get(key)
        compiled_runs, self._compiled_runs = self._compiled_runs, 0
        is_hot = self._env.jit or heat.note_run(key, args, compiled_runs)
        if not self._is_whole and (is_hot or heat.may_cut):
            from tfmini_worker.compiler.regions import is_whole

            self._is_whole = is_whole(self._graph)
            if not self._is_whole:
                self._program, self._is_settled = self._cut(is_hot), True
                return None
        if is_hot:
            return self._compile_exact(args, key)
        # The compiler is loaded by the time there are regions, so there it costs little to try.
        if self._loose is not None and (heat.is_varied if self._depth else heat.is_restless):
            return self._compile_loose(args, self._loose, key)
        if self._watch is not None and heat.is_restless:
            self._compile_steady_part(self._watch)
        return None

    def _compile(
        self, args: Sequence[Any], signature: Signature
    ) -> tuple[Executable | Obstacles | None, Signature]:
        """Also gives the signature, to which it adds the values that the code came to need."""
        from tfmini_worker.compiler.pipeline import compile_graph

        while True:
            outcome = compile_graph(self._graph, self._env, args, signature, self._finish)
            if outcome is None or callable(outcome) or outcome.keyed <= signature.keyed:
                return outcome, signature
            if self._watch is not None:  # should the values keep changing, NumPy can take these
                self._watch.restless |= outcome.askers
            signature = replace(signature, keyed=signature.keyed | outcome.keyed)

    def _compile_exact(self, args: Sequence[Any], key: Hashable) -> _Variant | None:
        outcome, self._signature = self._compile(args, self._signature)
        self._heat.note_compiled(key)
        if callable(outcome):
            return self._keep(outcome, self._signature.key(args))
        if outcome is not None:
            # Other arguments would meet much the same obstacles, and the regions tell them apart.
            if self._depth < _MOST_DEPTH:
                self._program = self._cut(True, outcome.refused, outcome.cuts)
            self._is_settled = True
        return None

    def _compile_loose(
        self, args: Sequence[Any], loose: Signature, key: Hashable
    ) -> _Variant | None:
        self._rows.append(count_rows(args))
        if len(self._rows) < _RUNS_WATCHED:
            return None
        loose, self._loose, self._rows = loose.widened(self._rows), None, []
        if not loose.varying:
            return None
        outcome, loose = self._compile(args, loose)
        if not callable(outcome):
            return None
        self._loose = loose
        self._heat.note_compiled(key)
        return self._keep(outcome, loose.key(args))

    def _keep(self, variant: _Variant, key: Hashable) -> _Variant:
        self._variants[key] = variant
        self._compilations += 1
        return variant

    def _compile_steady_part(self, watch: ShapeWatch) -> None:
        """Gives regions to the runs that no variant serves, such as the optimizer's updates."""
        if self._program is not None:
            watch.look(self._program)
        if watch.looks == _RUNS_WATCHED:
            self._watch = None
            if watch.restless and self._depth < _MOST_DEPTH:
                self._program = self._cut(False, watch.restless)

    def _cut(
        self, is_hot: bool, refused: Collection[str] = (), cuts: Collection[str] = ()
    ) -> Program:
        from tfmini_worker.compiler.regions import split

        env, depth = self._env, self._depth + 1

        def run_region(region: Graph) -> Runner:
            return _Tiers(region, env, None, depth, is_hot).run

        return Program(split(self._graph, run_region, refused, cuts, bool(env.jit)), env)

"""Runs a graph on the NumPy kernels while it is cold, and as native code once it is hot.

A graph that is not all compilable is cut into regions, each with a runner of its own. One that is
keeps a variant for each signature of its arguments that has been common enough.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from tfmini_core.ir import Graph
from tfmini_core.watching import is_watched
from tfmini_worker.compiler.attempts import Attempts, Job
from tfmini_worker.compiler.heat import Heat
from tfmini_worker.compiler.signatures import ShapeWatch, Signature, count_rows
from tfmini_worker.environment import Environment, Step
from tfmini_worker.executor import Program, owned, refuse_dead

if TYPE_CHECKING:
    from tfmini_worker.compiler.executable import Executable
    from tfmini_worker.compiler.specialize import Obstacles

Runner: TypeAlias = Callable[[Sequence[Any], Step], list[Any]]
_Variant: TypeAlias = Callable[[Sequence[Any], Step], list[Any] | None]

_MOST_VARIANTS = 32
_RUNS_WATCHED = 8
_MOST_DEPTH = 12  # of regions cut from regions


def make_runner(graph: Graph, env: Environment) -> Runner:
    """Runs a task's part of a step, on any number of threads. The results belong to the caller."""
    if is_watched(graph):  # compiled code never stores the tensors that a debugger wants
        env = replace(env, jit=False)
    return _Tiers(graph, env, lambda results: owned(refuse_dead(graph, results))).run


def make_body_runner(graph: Graph, env: Environment) -> Runner:
    """Runs a graph inside a step. The results may be views of anything."""
    return _Tiers(graph, env, functools.partial(refuse_dead, graph)).run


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
        self._attempts = Attempts(env)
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
        key = self._signature.key(args)
        variant = self._variants.get(key) or self._warm_up(args, key, step)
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

    def _warm_up(self, args: Sequence[Any], key: Hashable, step: Step) -> _Variant | None:
        """Counts a run that has no variant of its own, and compiles when that is due."""
        if (variant := self._find_loose(args)) or self._compilations >= _MOST_VARIANTS:
            return variant
        signature = self._signature

        def current_key() -> Hashable:  # compiling may add to the signature
            return key if signature is self._signature else self._signature.key(args)

        self._attempts.consider(lambda: self._decide(args, current_key(), step), step)
        return self._variants.get(current_key()) or self._find_loose(args)

    def _find_loose(self, args: Sequence[Any]) -> _Variant | None:
        loose = self._loose
        return self._variants.get(loose.key(args)) if loose and loose.varying else None

    def _decide(self, args: Sequence[Any], key: Hashable, step: Step) -> Job | None:
        if self._is_settled or key in self._variants:  # another thread got there first
            return None
        heat = self._heat
        compiled_runs, self._compiled_runs = self._compiled_runs, 0
        is_hot = self._env.jit or heat.note_run(key, args, compiled_runs)
        if is_hot or (not self._is_whole and heat.may_cut):
            stand_ins = self._signature.stand_ins(args)
            return functools.partial(self._cut_or_compile, stand_ins, key, is_hot)
        if heat.is_repeat:  # as most rounds of a loop are, which shows nothing of what varies
            return None
        # The compiler is loaded by the time there are regions, so there it costs little to try.
        if self._loose is not None and (heat.is_varied if self._depth else heat.is_restless):
            return self._watch_rows(args, self._loose, key)
        # The steady parts of a loop's body are too small to pay for their calls.
        if self._watch is not None and heat.is_restless and not step.iteration:
            return self._watch_shapes(self._watch)
        return None

    def _watch_rows(self, args: Sequence[Any], loose: Signature, key: Hashable) -> Job | None:
        self._rows.append(count_rows(args))
        if len(self._rows) < _RUNS_WATCHED:
            return None
        loose, self._loose, self._rows = loose.widened(self._rows), None, []
        if not loose.varying:
            return None
        return functools.partial(self._compile_loose, loose.stand_ins(args), loose, key)

    def _watch_shapes(self, watch: ShapeWatch) -> Job | None:
        if self._program is not None:
            watch.look(self._program)
        if watch.looks < _RUNS_WATCHED:
            return None
        self._watch = None
        # This gives regions to the runs that no variant serves, such as the optimizer's updates.
        return functools.partial(self._cut, False, watch.restless) if watch.restless else None

    def _cut_or_compile(self, args: Sequence[Any], key: Hashable, is_hot: bool) -> None:
        from tfmini_worker.compiler.regions import is_whole

        self._is_whole = self._is_whole or is_whole(self._graph)
        if not self._is_whole:
            self._cut(is_hot)
            self._is_settled = True
        elif is_hot:
            self._compile_exact(args, key)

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

    def _compile_exact(self, args: Sequence[Any], key: Hashable) -> None:
        outcome, self._signature = self._compile(args, self._signature)
        self._heat.note_compiled(key)
        if callable(outcome):
            self._keep(outcome, self._signature.key(args))
        elif outcome is not None:
            # Other arguments would meet much the same obstacles, and the regions tell them apart.
            self._cut(True, outcome.refused, outcome.cuts)
            self._is_settled = True

    def _compile_loose(self, args: Sequence[Any], loose: Signature, key: Hashable) -> None:
        outcome, loose = self._compile(args, loose)
        if callable(outcome):
            self._loose = loose
            self._heat.note_compiled(key)
            self._keep(outcome, loose.key(args))

    def _keep(self, variant: _Variant, key: Hashable) -> None:
        self._variants[key] = variant
        self._compilations += 1

    def _cut(self, is_hot: bool, refused: Collection[str] = (), cuts: Collection[str] = ()) -> None:
        from tfmini_worker.compiler.regions import split

        env, depth = self._env, self._depth + 1

        def run_region(region: Graph) -> Runner:
            return _Tiers(region, env, None, depth, is_hot).run

        if depth <= _MOST_DEPTH:
            self._program = Program(
                split(self._graph, run_region, refused, cuts, bool(env.jit)), env
            )

"""The one cache of compiled code: a graph's few variants, and the history of its other runs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tfmini_core.graph.ir import Graph
from tfmini_worker.compiler import policy
from tfmini_worker.compiler.attempts import Attempts, Job
from tfmini_worker.compiler.boundary import Finish
from tfmini_worker.compiler.boundary.signatures import Layout, Signature, layout_of
from tfmini_worker.gpu.graphs import gpu_of
from tfmini_worker.profiling import reasons
from tfmini_worker.state.environment import Environment, Step

if TYPE_CHECKING:
    from tfmini_worker.compiler.boundary.arguments import Variant


_FAILURES_FORGIVEN = 16


class Variants:
    def __init__(
        self,
        graph: Graph,
        env: Environment,
        finish: Finish | None,
        on_refusal: Callable[[Mapping[str, str]], None],
        price_factor: float = 1,
    ) -> None:
        """`finish` sees all results but fresh arrays. Without it, the results stay in the step.

        If the graph cannot be compiled whole, `on_refusal` is told of the nodes in the way, with
        their reasons, and no more is compiled here.
        """
        self._graph, self._env, self._finish, self._on_refusal = graph, env, finish, on_refusal
        self.is_for_gpu = env.jit is not False and bool(gpu_of(graph))
        self._attempts = Attempts(env, is_awaited=self.is_for_gpu)
        self._price, self._price_factor = policy.price_of(graph), price_factor
        self._history = policy.History()
        self._variants: list[Variant] = []
        self._is_settled = env.jit is False
        self._made = 0  # variants, with those that have gone stale
        self.is_due = self._is_always_due()  # the next run that no variant serves compiles one

    def run(self, args: Sequence[Any], step: Step) -> list[Any] | None:
        """The results, or None if NumPy must compute them."""
        if not (self._variants or self.is_due):
            return None
        layout = layout_of(args)
        variant, sizes = self._find(args, layout)
        if variant is not None:
            results = self._call(variant, args, sizes, step)
            is_final = self._env.jit or (self.is_for_gpu and not variant.signature.symbols)
            if results is not None or (is_final and not variant.is_stale):
                return results
        if self.is_due:
            self._attempts.consider(lambda: self._decide(args, layout, variant), step)
        newer, sizes = self._find(args, layout)
        return None if newer is None or newer is variant else self._call(newer, args, sizes, step)

    def note_run(self, args: Sequence[Any], work: float) -> None:
        """Counts a run that NumPy has finished. Threads that race here lose only a count."""
        if not self._is_settled:
            self._history = self._history.with_run(Signature.of(args), work / self._price_factor)
            self.is_due = bool(self._env.jit) or policy.is_due(self._history, self._price)

    def why_unserved(self, args: Sequence[Any]) -> str:
        """Why `run` has just given None."""
        if self._env.jit is False:
            return reasons.SWITCHED_OFF
        if self._find(args, layout_of(args))[0] is not None:
            return reasons.FAILED_CHECK
        if obstacle := self._attempts.obstacle():
            return obstacle
        if self.is_for_gpu and self._is_idle():
            return reasons.ONLY_LOOKS
        if self._is_always_due():
            return reasons.UNSET_VARIABLE
        if self._history.compilations >= policy.MOST_COMPILATIONS:
            return reasons.COMPILATION_LIMIT
        return reasons.NEW_SHAPES if self._variants else reasons.COLD

    def _is_always_due(self) -> bool:
        has_turns = self.is_for_gpu and self._made < policy.MOST_COMPILATIONS
        return bool(self._env.jit) or (has_turns and not self._is_idle())

    def _is_idle(self) -> bool:
        """A region's results may be wanted on a GPU, but a whole step's go to the host."""
        return self._finish is not None and not policy.is_worth_a_gpu(self._graph)

    def _find(self, args: Sequence[Any], layout: Layout) -> tuple[Variant | None, list[int]]:
        for variant in self._variants:
            if (sizes := variant.matcher.bind(args, layout)) is not None:
                return variant, sizes
        return None, []

    def _call(
        self, variant: Variant, args: Sequence[Any], sizes: list[int], step: Step
    ) -> list[Any] | None:
        # Code that keeps failing only adds to the time that NumPy takes, so it is seldom tried.
        failures = variant.failures
        is_tried = (
            failures < _FAILURES_FORGIVEN or not failures % _FAILURES_FORGIVEN or self._env.jit
        ) or self.is_for_gpu
        results = variant(args, sizes, step) if is_tried else None
        variant.failures = failures + 1 if results is None else 0
        if results is None and variant.is_stale:
            self._variants = [each for each in self._variants if each is not variant]
        return results

    def _decide(self, args: Sequence[Any], layout: Layout, failed: Variant | None) -> Job | None:
        if not self.is_due or self._find(args, layout)[0] not in (None, failed):
            return None  # another thread got there first
        history = self._history.with_run(Signature.of(args), 0)
        has_failed = failed is not None and not failed.is_stale
        self._history, self.is_due = history.with_compilation(), self._is_always_due()
        return functools.partial(self._compile, policy.signature_for(history, has_failed))

    def _compile(self, signature: Signature) -> None:
        from tfmini_worker.compiler.pipeline import Refusals, compile_graph

        outcome = compile_graph(self._graph, self._env, signature, self._finish)
        if isinstance(outcome, Refusals):
            self._on_refusal(outcome)
            self._is_settled, self.is_due = True, False
        elif outcome is not None:  # narrow code is faster, so it is asked first
            everything = [outcome, *self._variants]
            self._variants = sorted(everything, key=lambda each: len(each.signature.symbols))
            self._made += 1
            self.is_due = self._is_always_due()

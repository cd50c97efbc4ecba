"""Compiles a fixed number of rounds of a graph, some of whose results are its next arguments."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from tfmini_core.ir import Graph
from tfmini_worker.compiler import pipeline
from tfmini_worker.compiler.attempts import Attempts, Job
from tfmini_worker.compiler.boundary import Boundary
from tfmini_worker.compiler.executable import Executable
from tfmini_worker.compiler.native.target import current_target
from tfmini_worker.compiler.signatures import Signature
from tfmini_worker.compiler.specialize import Doomed, Obstructed, inline_tensors
from tfmini_worker.compiler.trace import Refusal, Trace
from tfmini_worker.environment import Environment, Step

Columns: TypeAlias = list[list[Any]]  # each has a value for every round

_MOST_VARIANTS = 8


class Unrolled:
    """The graph's first `arg_count` arguments are given once, and each of the others as a column.

    Its first results replace the arguments that `carried` lists. It may not change a variable.
    """

    def __init__(
        self, graph: Graph, carried: Sequence[int], arg_count: int, rounds: int, env: Environment
    ) -> None:
        self._graph, self._carried, self._rounds, self._env = graph, carried, rounds, env
        used = [node.attrs["index"] for node in graph.used_args]
        self._given = [index for index in used if index < arg_count]
        self._columns = [index - arg_count for index in used if index >= arg_count]
        # For each argument of the graph, where its values lie among those of the code.
        self._places = {index: [place] for place, index in enumerate(self._given)}
        for number, column in enumerate(self._columns):
            start = len(self._given) + number * rounds
            self._places[column + arg_count] = list(range(start, start + rounds))
        self._attempts = Attempts(env)
        self._signature = Signature()
        self._variants: dict[Hashable, Executable | None] = {}
        self.is_refused = False

    def run(
        self, given: Sequence[Any], columns: Columns, step: Step
    ) -> tuple[list[Any], Columns] | None:
        """The carried values at the end and the other results, or None if NumPy must run them."""
        args = [given[index] for index in self._given]
        for index in self._columns:
            args += columns[index]
        code = self._variants.get(self._signature.key(args)) or self._warm_up(args, step)
        results = None if code is None else code(args, step)
        if results is None:
            if code is not None and code.is_stale:
                self._variants = {}
            return None
        count, width = len(self._carried), len(self._graph.results) - len(self._carried)
        return results[:count], [results[count + column :: width] for column in range(width)]

    def _warm_up(self, args: Sequence[Any], step: Step) -> Executable | None:
        self._attempts.consider(lambda: self._decide(args), step)
        return self._variants.get(self._signature.key(args))

    def _decide(self, args: Sequence[Any]) -> Job | None:
        is_full = self.is_refused or len(self._variants) >= _MOST_VARIANTS
        if is_full or self._signature.key(args) in self._variants:
            return None
        return functools.partial(self._add_variant, self._signature.stand_ins(args))

    def _add_variant(self, args: Sequence[Any]) -> None:
        code = self._compile(args)  # which may add to the signature
        self._variants[self._signature.key(args)] = code

    def _compile(self, args: Sequence[Any]) -> Executable | None:
        while True:
            t = Trace(current_target(), self._env)
            try:
                boundary = self._trace(t, args)
                break
            except Doomed:
                return None
            except Refusal as refusal:
                wanted = refusal.obstacles.keyed if isinstance(refusal, Obstructed) else set()
                if not wanted or not wanted.isdisjoint(self._carried):
                    self.is_refused = True
                    return None
                places = {place for index in wanted for place in self._places[index]}
                self._signature = replace(self._signature, keyed=self._signature.keyed | places)
        lowered = pipeline.generate(t, boundary, pipeline.ordered_steps(t)[0])
        pipeline.dump(f"{self._rounds} rounds of {self._graph.name}", lowered)
        executable = Executable(*lowered, None)
        return executable if executable.fits else None

    def _trace(self, t: Trace, args: Sequence[Any]) -> Boundary:
        boundary = Boundary(t, args, self._signature)
        carried: dict[int, Any] = {}
        others: list[Any] = []
        for number in range(self._rounds):
            values: list[Any] = [None] * (1 + max(n.attrs["index"] for n in self._graph.args))
            for index, places in self._places.items():
                values[index] = carried.get(index) or boundary.values[places[number % len(places)]]
            results = inline_tensors(t, self._graph, values)
            carried = dict(zip(self._carried, results))
            others += results[len(carried) :]
            if any(i in self._places and x.shape != values[i].shape for i, x in carried.items()):
                raise Refusal("a loop variable changes its shape")
        if any(slot.is_written for slot in t.slots.values()):
            raise Refusal("it changes a variable")
        for result in (*carried.values(), *others):
            boundary.add_result(result)
        return boundary

"""The interpreted loop: the reference, and what runs a loop that calls Python or spans tasks.

A long loop need not wait for its step to turn hot. Once its rounds have paid for it, the loop alone
is compiled, and the code takes over in the middle.
"""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

from tfmini_core import dtypes
from tfmini_core.ir import Graph, Node, Ref, argument
from tfmini_worker.compiler.variants import Variants
from tfmini_worker.environment import Environment, Step
from tfmini_worker.tiering import make_body_tiers


class Loop:
    def __init__(self, node: Node, env: Environment) -> None:
        self._node = node
        self._refusals: dict[str, str] = {}
        self._asked, lean_cond = _without_unused_args(node.attrs["cond"])
        self._cond, self._body = (make_body_tiers(x, env) for x in (lean_cond, node.attrs["body"]))
        # Compiled code has lists of its own, and cannot take over those that NumPy's kernels made.
        has_handles = dtypes.resource in node.schema.input_dtypes(node.attrs)
        whole_env = replace(env, jit=False) if has_handles else env
        self._whole = Variants(_alone(node), whole_env, None, self._refusals.update)

    def run(self, variables: list[Any], captured: list[Any], step: Step) -> list[Any]:
        work, may_compile = 0.0, True
        for number in itertools.count():
            step.cancellation.check()
            args, iteration = variables + captured, step.in_iteration(number)
            if number == 0 or (may_compile and self._whole.is_due):
                may_compile = not self._whole.is_due  # so that code which fails is tried only once
                if (results := self._whole.run(args, step)) is not None:
                    variables = results
                    break
            (predicate,) = self._cond.run([args[index] for index in self._asked], iteration)
            if predicate.shape:
                raise ValueError(f"the predicate must be a scalar, but has shape {predicate.shape}")
            if not predicate:
                break
            variables = self._body.run(args, iteration)
            self._whole.note_run(args, self._cond.work + self._body.work)
            work += self._cond.work + self._body.work
        if step.recorder is not None and number:
            step.recorder.note_reasons(self._refusals)
            step.recorder.note_interpreted(self._node)
        step.state[self._node.name] = work
        return variables


def _alone(loop: Node) -> Graph:
    types = loop.schema.input_dtypes(loop.attrs)
    args = [argument(f"{loop.name}#{index}", index, dtype) for index, dtype in enumerate(types)]
    node = loop._replace(inputs=tuple(Ref(each.name) for each in args), controls=(), after=())
    results = tuple(Ref(loop.name, port) for port in range(len(loop.dtypes)))
    return Graph({each.name: each for each in (*args, node)}, results, (loop.name,), loop.name)


def _without_unused_args(graph: Graph) -> tuple[list[int], Graph]:
    """Also says which are left. A predicate reads few, and each would be looked at every round."""
    kept = graph.used_args
    renumbered = [node.with_attrs(index=index) for index, node in enumerate(kept)]
    rest = [node for node in graph if node.op != "_Arg"]
    return [int(node.attrs["index"]) for node in kept], graph.with_nodes(renumbered + rest)

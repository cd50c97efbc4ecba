"""Runs many rounds of a loop in one native call, for a loop that is too long to unroll.

The loop's variables are treated as variables proper: read as values, and replaced in place after
every check has passed. So a round that fails leaves them as that round found them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tfmini_core.ir import Graph
from tfmini_core.schema import Effect
from tfmini_worker.compiler import pipeline
from tfmini_worker.compiler.boundary import Boundary
from tfmini_worker.compiler.executable import Executable
from tfmini_worker.compiler.native.target import current_target
from tfmini_worker.compiler.regions import is_whole
from tfmini_worker.compiler.signatures import Signature
from tfmini_worker.compiler.specialize import Doomed, inline_tensors
from tfmini_worker.compiler.tensors import Home, Tensor
from tfmini_worker.compiler.trace import Refusal, Trace
from tfmini_worker.environment import Environment

# About a millisecond's worth of elements. The caller looks for a cancellation between calls.
_ELEMENTS_PER_CALL = 1 << 20
_ELEMENTS_PER_KERNEL = 32


def compile_rounds(
    cond: Graph, body: Graph, env: Environment, args: Sequence[Any]
) -> Executable | None:
    """Code that runs `body`, and again while `cond` holds, up to some number of times.

    It changes the first arguments, the loop's variables, in place. None if the loop does not suit.
    """
    # The caller asks `cond` again, which must therefore change nothing.
    repeatable = (Effect.PURE, Effect.READS, Effect.HANDLE)
    is_harmless = all(node.op == "_Arg" or node.schema.effect in repeatable for node in cond)
    if not (is_harmless and is_whole(cond) and is_whole(body)):
        return None
    t = Trace(current_target(), env)
    try:
        boundary = _trace_round(t, cond, body, args)
    except (Doomed, Refusal):
        return None
    steps, unsafe = pipeline.ordered_steps(t)
    if unsafe:
        return None
    lowered = pipeline.generate(t, boundary, steps)
    pipeline.dump(f"rounds of {body.name}", lowered)
    elements = sum(_ELEMENTS_PER_KERNEL + x.size for step in steps for x in step.writes)
    # What Python supplies, such as a random counter, is good for one round.
    rounds = 1 if t.supplies else max(_ELEMENTS_PER_CALL // max(elements, 1), 1)
    executable = Executable(*lowered, None, rounds)
    return executable if executable.fits else None


def _trace_round(t: Trace, cond: Graph, body: Graph, args: Sequence[Any]) -> Boundary:
    boundary, count = Boundary(t, args, Signature()), len(body.results)
    storages, captured = boundary.values[:count], boundary.values[count:]
    if not all(isinstance(x, Tensor) for x in storages):
        raise Refusal("a loop variable is not a number")
    for x in storages:
        x.buffer.home = Home.VARIABLE
    before = [t.snapshot(x) for x in storages]
    after = inline_tensors(t, body, before + captured)
    (predicate,) = inline_tensors(t, cond, after + captured)
    for storage, old, new in zip(storages, before, after):
        if (new.shape, new.dtype, new.rows) != (old.shape, old.dtype, None):
            raise Refusal("a loop variable changes its shape")
        if new != old:
            t.copy(storage, new)
    if predicate.shape or predicate.dtype != bool:
        raise Refusal("the predicate is not a scalar")
    boundary.add_result(t.copied(predicate))
    return boundary

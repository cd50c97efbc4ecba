"""Runs a stretch of a loop's rounds in one native call, though they use TensorArrays and stacks.

It looks at what the rounds will take, runs them, and only then changes the arrays and stacks. So
wherever it gives up, the loop can go on round by round.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tfmini_core.errors import as_op_error
from tfmini_core.ir import Graph
from tfmini_worker.compiler.trace import Refusal
from tfmini_worker.compiler.unrolled import Unrolled
from tfmini_worker.environment import Environment, Step
from tfmini_worker.kernels.tensor_arrays import Stack, TensorArray, push
from tfmini_worker.loops.ports import OpenLoop, Port, open_loop

_LENGTHS = (16, 4)  # the short one leaves few rounds over


def make_stretches(cond: Graph, body: Graph, env: Environment, arg_count: int) -> list[Stretch]:
    """The longest first, or none if the loop does not suit."""
    try:
        loop = open_loop(cond, body, arg_count)
    except Refusal:
        return []
    return [Stretch(loop, length, env, arg_count) for length in _LENGTHS]


class Stretch:
    def __init__(self, loop: OpenLoop, length: int, env: Environment, arg_count: int) -> None:
        self._loop, self.length = loop, length
        count = len(loop.body.results) - len(loop.pushes) - 2 * len(loop.writes)
        self._scout = Unrolled(loop.scout, loop.counters, arg_count, length, env)
        self._body = Unrolled(loop.body, range(count), arg_count, length, env)

    def run(self, args: Sequence[Any], step: Step) -> list[Any] | None:
        """The variables after the stretch, or None if no round has been run."""
        loop, length = self._loop, self.length
        held = _find_handles(loop, args)
        if held is None or self._body.is_refused:
            return None
        popped = [held[port.node.name].values[: -length - 1 : -1] for port in loop.pops]
        if any(len(column) < length for column in popped):
            return None
        course = self._scout.run(args, popped, Step(step.cancellation))
        if course is None or any(x.shape for column in course[1] for x in column):
            return None
        predicates, *indices = ([x.item() for x in column] for column in course[1])
        if not all(predicates):
            return None
        read = [held[port.node.name].peek(at) for port, at in zip(loop.reads, indices)]
        done = None if None in read else self._body.run(args, popped + read, step)
        if done is None:
            return None
        variables, given = done
        self._commit(held, indices, iter(given))
        return variables

    def _commit(
        self, held: dict[str, Any], indices: list[list[int]], given: Iterator[list[Any]]
    ) -> None:
        for port in self._loop.pops:
            del held[port.node.name].values[-self.length :]
        for port, at in zip(self._loop.reads, indices):
            with _blaming(port):
                held[port.node.name].read(at, port.node.dtypes[0])
        for port in self._loop.pushes:
            with _blaming(port):
                for value in next(given):
                    push(held[port.node.name], value)
        for port in self._loop.writes:
            with _blaming(port):
                for index, value in zip(next(given), next(given)):
                    if index.shape:
                        raise ValueError(f"the index must be a scalar, but has shape {index.shape}")
                    held[port.node.name].write((int(index),), (value,))


def _find_handles(loop: OpenLoop, args: Sequence[Any]) -> dict[str, Any] | None:
    """By node. None if one is of the wrong kind, or two are the same, whose order would matter."""
    held = {}
    for kind, ports in (Stack, loop.pops + loop.pushes), (TensorArray, loop.reads + loop.writes):
        for node, handle, source in ports:
            found = args[handle]
            if source is not None:
                found = found.gradient(source) if isinstance(found, TensorArray) else None
            if not isinstance(found, kind):
                return None
            held[node.name] = found
    return held if len(set(held.values())) == len(held) else None


@contextmanager
def _blaming(port: Port) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise as_op_error(error).located(port.node) from error.__cause__

"""The stacks that carry values between a loop and the loop that is its gradient.

Nodes are added to the forward loop for this, and none that is there is changed, since a Session
may hold it already.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

from tfmini.framework.build import build_op, constant
from tfmini.framework.graph import Graph
from tfmini.framework.tensor import Operation, Tensor, predecessors
from tfmini.ops.control_flow.contexts import (
    Branch,
    Context,
    Loop,
    LoopVariable,
    context_of,
    inside,
    lineage,
)
from tfmini_core import dtypes


def saved_values(graph: Graph) -> dict[Operation, Tensor]:
    """For each pop in the graph's gradients, the forward tensor that it gives back."""
    table: dict[Operation, Tensor] = graph.extensions.setdefault(saved_values, {})
    return table


class Tape:
    """A forward loop, its backward loop, and the stacks between them.

    Each loop has a counter. A push or a pop waits for the counter, and the counter's next value
    waits for it, which keeps a stack in order however many iterations run at once. An inner loop
    is ordered by the outer counter in the same way, so one stack serves all its runs.
    """

    def __init__(self, forward: Loop, outer: Tape | None, base: Context | None) -> None:
        """`outer` is the tape of the loop around this one, and `base` is where stacks are made."""
        self._graph = graph = forward.graph
        self._forward = forward
        self.outer = outer
        self._base = base
        self._awaited: list[Operation] = []  # of the backward loop, needed or not
        self._pushes: dict[Operation, Operation] = {}  # by their pops
        with inside(graph, forward.outer, after=[] if outer is None else [outer._done.value.op]):
            self._done: LoopVariable = forward.enter(constant(0, name="f_count"), ())
        self.backward = Loop(graph, forward.parallel_iterations)
        self._left = self.backward.enter(forward.leave(self._done), ())
        with inside(graph, self.backward):
            self.backward.start(self._left.merged > 0)

    def save(self, tensor: Tensor, mirror: Context) -> Tensor:
        """The value that `tensor` had, in `mirror`."""
        graph, dtype = self._graph, tensor.dtype.base_dtype
        is_handle = dtype is dtypes.resource  # which cannot leave its task
        with (
            inside(graph, self._base),
            graph.colocate_with(tensor, ignore_existing=True) if is_handle else nullcontext(),
        ):
            stack = build_op("StackV2", -1, elem_type=dtype, name="f_acc")
        with graph.colocate_with(stack, ignore_existing=True):
            with inside(graph, context_of(tensor.op), after=[self._done.value.op]):
                push = build_op("StackPushV2", stack, tensor)
            with inside(graph, mirror, after=[self._left.value.op]):
                pop = build_op("StackPopV2", stack, elem_type=dtype)
        pop.static_shape = tensor.static_shape
        self._pushes[pop.op] = push.op
        saved_values(graph)[pop.op] = tensor
        return pop

    @property
    def end(self) -> Operation:
        """Runs when the outermost backward loop, and all its work on stacks, is over."""
        return self._left.exit.op if self.outer is None else self.outer.end

    def in_order(
        self,
        mirror: Context | None,
        after: list[Operation],
        op_type: str,
        *inputs: Tensor,
        **attrs: Any,
    ) -> Tensor:
        """A push or a pop that runs exactly once each time `mirror` does, in their order."""
        with (
            self._graph.colocate_with(inputs[0], ignore_existing=True),
            inside(self._graph, mirror, after=[self._left.value.op, *after]),
        ):
            result = build_op(op_type, *inputs, **attrs)
        self._awaited.append(result.op)
        return result

    def close(self) -> None:
        """Ends both counters. A value that no result came to need is never saved."""
        results = [each.next.op for each in self.backward.variables[1:]]
        used = self._needed(results + self._awaited)
        pops = [pop for pop in self._pushes if pop in used]
        pushes = [self._pushes[pop] for pop in pops]
        with inside(self._graph, self._forward, after=_ends_of(pushes, self._forward)):
            done = self._done.value + 1
        self._forward.repeat(self._done, done)
        with inside(
            self._graph, self.backward, after=_ends_of(pops + self._awaited, self.backward)
        ):
            left = self._left.value - 1
        self.backward.repeat(self._left, left)
        finished = self.backward.leave(self._left)
        if self.outer is not None:
            self.outer._awaited.append(finished.op)

    def _needed(self, results: Iterable[Operation]) -> set[Operation]:
        needed = set(results)
        pending = list(needed)
        while pending:
            op = pending.pop()
            for source in predecessors(op):
                if source not in needed and self.backward.encloses(source.control_context):
                    needed.add(source)
                    pending.append(source)
        return needed


def _ends_of(ops: list[Operation], context: Context) -> list[Operation]:
    """Ops of `context` that run after `ops`, even if those are in branches that are not taken."""
    ends = [op for op in ops if op.control_context is context]
    by_branch: dict[Branch, list[Operation]] = {}
    for op in ops:
        for branch in lineage(context_of(op)):
            if branch.outer is context and isinstance(branch, Branch):
                by_branch.setdefault(branch, []).append(op)
    for branch, members in by_branch.items():
        with inside(context.graph, branch, after=_ends_of(members, branch)):
            token = build_op("Identity", branch.pivot, name="saved")
        ends.append(branch.join(token, branch.sibling.pivot).op)
    return ends

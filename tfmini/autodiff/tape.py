"""The stacks that carry values between a loop and the loop that is its gradient.

Nodes are added to the forward loop for this, and none that is there is changed, since a Session
may hold it already.
"""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

from tfmini.framework.build import build_op, constant
from tfmini.framework.graph import Graph
from tfmini.framework.tensor import Operation, Tensor, predecessors, reachable
from tfmini.ops.control_flow.contexts import (
    CondContext,
    Context,
    LoopVariable,
    WhileContext,
    context_chain,
    context_of,
    inside,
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

    def __init__(self, forward: WhileContext, outer: Tape | None, base: Context | None) -> None:
        """`outer` is the tape of the loop around this one, and `base` is where stacks are made."""
        self._graph = graph = forward.graph
        self._forward = forward
        self.outer = outer
        self._base = base
        # Ops that each backward iteration must run, even if no result depends on them.
        self._awaited: list[Operation] = []
        self._pushes: dict[Operation, Operation] = {}  # by their pops
        after = [] if outer is None else [outer._forward_count.value.op]
        with inside(graph, forward.outer, after):
            self._forward_count: LoopVariable = forward.enter(constant(0, name="f_count"), ())
        self.backward = WhileContext(graph, forward.parallel_iterations)
        self._backward_count = self.backward.enter(forward.leave(self._forward_count), ())
        with inside(graph, self.backward):
            self.backward.start(self._backward_count.merged > 0)

    def save(self, tensor: Tensor, backward: Context) -> Tensor:
        """The value that `tensor` had, in `backward`."""
        graph, dtype = self._graph, tensor.dtype.base_dtype
        # A handle is valid only on its task, so the stack goes there.
        is_handle = dtype is dtypes.resource
        with (
            inside(graph, self._base),
            graph.colocate_with(tensor, ignore_existing=True) if is_handle else nullcontext(),
        ):
            stack = build_op("StackV2", -1, elem_type=dtype, name="f_acc")
        with graph.colocate_with(stack, ignore_existing=True):
            with inside(graph, context_of(tensor.op), after=[self._forward_count.value.op]):
                push = build_op("StackPushV2", stack, tensor)
            with inside(graph, backward, after=[self._backward_count.value.op]):
                pop = build_op("StackPopV2", stack, elem_type=dtype)
        pop.static_shape = tensor.static_shape
        self._pushes[pop.op] = push.op
        saved_values(graph)[pop.op] = tensor
        return pop

    @property
    def end(self) -> Operation:
        """Runs when the outermost backward loop, and all its work on stacks, is over."""
        return self._backward_count.exit.op if self.outer is None else self.outer.end

    def in_order(
        self,
        backward: Context | None,
        after: list[Operation],
        op_type: str,
        *inputs: Tensor,
        **attrs: Any,
    ) -> Tensor:
        """Builds a push or a pop in the backward loop that runs once an iteration, in order."""
        with (
            self._graph.colocate_with(inputs[0], ignore_existing=True),
            inside(self._graph, backward, after=[self._backward_count.value.op, *after]),
        ):
            result = build_op(op_type, *inputs, **attrs)
        self._awaited.append(result.op)
        return result

    def close(self) -> None:
        """Wires the back edges of both counters. A push whose pop is unused is left out, unrun."""
        results = [each.next.op for each in self.backward.variables[1:]]
        used = reachable(
            results + self._awaited,
            lambda op: (x for x in predecessors(op) if self.backward.encloses(x.control_context)),
        )
        pops = [pop for pop in self._pushes if pop in used]
        pushes = [self._pushes[pop] for pop in pops]
        with inside(self._graph, self._forward, after=_completion_ops(pushes, self._forward)):
            done = self._forward_count.value + 1
        self._forward.repeat(self._forward_count, done)
        after = _completion_ops(pops + self._awaited, self.backward)
        with inside(self._graph, self.backward, after):
            left = self._backward_count.value - 1
        self.backward.repeat(self._backward_count, left)
        finished = self.backward.leave(self._backward_count)
        if self.outer is not None:
            self.outer._awaited.append(finished.op)


def _completion_ops(ops: list[Operation], context: Context) -> list[Operation]:
    """Ops of `context` that run after `ops`, even if those are in branches that are not taken."""
    ends = [op for op in ops if op.control_context is context]
    by_branch: dict[CondContext, list[Operation]] = {}
    for op in ops:
        for branch in context_chain(context_of(op)):
            if branch.outer is context and isinstance(branch, CondContext):
                by_branch.setdefault(branch, []).append(op)
    for branch, members in by_branch.items():
        with inside(context.graph, branch, after=_completion_ops(members, branch)):
            token = build_op("Identity", branch.pivot, name="saved")
        ends.append(branch.join(token, branch.sibling.pivot).op)
    return ends

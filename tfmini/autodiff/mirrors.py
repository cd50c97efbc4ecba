"""Where the gradient of a branch or a loop is built, and how it gets the forward values.

Each forward context has a mirror. A loop's is a second loop that runs as many times, backwards; the
values that it needs are pushed on stacks by the first. Nodes are added to the forward loop for
this, and none that is there is changed, since a Session may hold it already.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import nullcontext

import numpy as np

from tfmini.framework.build import build_op, constant
from tfmini.framework.graph import Graph
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.control_flow.contexts import (
    Branch,
    Context,
    Loop,
    context_of,
    current_context,
    innermost_loop,
    inside,
    lineage,
)
from tfmini_core import dtypes

_SHAPE_OPS = frozenset({"Shape", "ShapeN", "Size", "Rank"})
_RECOMPUTE_DEPTH = 12


def saved_values(graph: Graph) -> dict[Operation, Tensor]:
    """For each pop in the graph's gradients, the forward tensor that it gives back."""
    table: dict[Operation, Tensor] = graph.extensions.setdefault(saved_values, {})
    return table


class Mirrors:
    """The contexts of one call of `tf.gradients`."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.home = current_context(graph)
        self.open = set(lineage(self.home))  # the call is inside these, so they need no mirror
        self._mirrors: dict[Context, Context] = {}
        self._tapes: dict[Context, Tape] = {}
        self._recalled: dict[object, Tensor] = {}

    def of(self, context: Context | None) -> Context | None:
        if context is None or context in self.open:
            return self.home
        if context not in self._mirrors:
            assert isinstance(context, Branch)  # a loop's is made by `reverse`
            self._mirror_branch(context)
        return self._mirrors[context]

    def reverse(self, loop: Loop) -> Tape:
        """Begins the mirror of `loop`. Call it in the mirror of the context around `loop`."""
        tape = self._tapes[loop] = Tape(loop)
        tape.backward.memory = self
        self._mirrors[loop] = tape.backward
        return tape

    def knows(self, context: Context) -> bool:
        return context in self._mirrors

    def recall(self, tensor: Tensor) -> Tensor:
        """What a mirror can use in place of `tensor`."""
        context = self._foreign_context(tensor)
        if context is None:
            return tensor
        op = tensor.op
        key = (op.type, op.inputs, tensor.value_index, tensor.dtype)
        memo = key if op.type in _SHAPE_OPS else tensor  # many rules ask for the same shape
        if memo not in self._recalled:
            self._recalled[memo] = self._fetch(tensor, context)
        return self._recalled[memo]

    def forward_host(self, op_type: str, inputs: Sequence[Tensor]) -> Context | None:
        """A shape is taken in the forward pass, so that it is saved and the whole value is not."""
        if op_type not in _SHAPE_OPS:
            return None
        contexts = {self._foreign_context(tensor) for tensor in inputs}
        at_hand = all(each in self._recalled or self._is_invariant(each) for each in inputs)
        if at_hand or None in contexts:
            return None
        return max(contexts, key=lambda context: len(list(lineage(context))))

    def _mirror_branch(self, branch: Branch) -> None:
        outer = self.of(branch.outer)
        if outer is branch.outer:  # the forward values are still there to be used
            mirror = branch
        else:
            with inside(self._graph, outer):
                mirror = Branch.pair(self.recall(branch.predicate))[branch.side]
            mirror.memory = mirror.sibling.memory = self
        self._mirrors[branch], self._mirrors[branch.sibling] = mirror, mirror.sibling

    def _foreign_context(self, tensor: Tensor) -> Context | None:
        context = context_of(tensor.op)
        return (
            None if context is None or self._mirrors.get(context, context) is context else context
        )

    def _fetch(self, tensor: Tensor, context: Context) -> Tensor:
        if tensor in context.sources:
            return self.recall(context.sources[tensor])
        mirror, op = self._mirrors[context], tensor.op
        if self._is_invariant(tensor):
            with inside(self._graph, mirror):
                value = self._graph.create_op(op.type, op.inputs, op.attrs).outputs
            value[tensor.value_index].static_shape = tensor.static_shape
            return value[tensor.value_index]
        loop = innermost_loop(context)
        if loop is not None and loop in self._tapes:
            return self._tapes[loop].save(tensor, mirror)
        assert isinstance(context, Branch)
        with inside(self._graph, context.sibling):
            unused = constant(np.empty(0, tensor.dtype.numpy), name="unused")
        with inside(self._graph, mirror):
            copy = build_op("Identity", self.recall(context.join(tensor, unused)))
        copy.static_shape = tensor.static_shape
        return copy

    def _is_invariant(self, tensor: Tensor, depth: int = _RECOMPUTE_DEPTH) -> bool:
        """Whether it is the same in each iteration, and so can be computed again and not saved."""
        context, op = self._foreign_context(tensor), tensor.op
        if context is None:
            return True
        if tensor in context.sources:
            return isinstance(context, Loop) or self._is_invariant(context.sources[tensor], depth)
        return (
            depth > 0
            and op.schema.pure
            and op.type not in ("Merge", "Switch", "Exit")
            and all(each is context.pivot.op for each in op.control_inputs)
            and all(self._is_invariant(each, depth // len(op.inputs) - 1) for each in op.inputs)
        )


class Tape:
    """A forward loop, its backward loop, and the stacks between them.

    Each loop has a counter. A push or a pop waits for the counter, and the counter's next value
    waits for it, which keeps a stack in order however many iterations run at once.
    """

    def __init__(self, forward: Loop) -> None:
        self._graph = graph = forward.graph
        self._forward = forward
        self._pushes: dict[Operation, Operation] = {}  # by their pops
        with inside(graph, forward.outer):
            self._done = forward.enter(constant(0, name="f_count"), ())
        self.backward = Loop(graph, forward.parallel_iterations)
        self._left = self.backward.enter(forward.leave(self._done), ())
        with inside(graph, self.backward):
            self.backward.start(self._left.merged > 0)

    def save(self, tensor: Tensor, mirror: Context) -> Tensor:
        """The value that `tensor` had, in `mirror`."""
        graph, dtype = self._graph, tensor.dtype.base_dtype
        is_handle = dtype is dtypes.resource  # which cannot leave its task
        with (
            inside(graph, self._forward.outer),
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

    def close(self) -> None:
        """Ends both counters. A value that no result came to need is never saved."""
        used = self._needed(each.next.op for each in self.backward.variables[1:])
        pops = [pop for pop in self._pushes if pop in used]
        pushes = [self._pushes[pop] for pop in pops]
        with inside(self._graph, self._forward, after=_ends_of(pushes, self._forward)):
            done = self._done.value + 1
        self._forward.repeat(self._done, done)
        with inside(self._graph, self.backward, after=_ends_of(pops, self.backward)):
            left = self._left.value - 1
        self.backward.repeat(self._left, left)
        self.backward.leave(self._left)

    def _needed(self, results: Iterable[Operation]) -> set[Operation]:
        needed = set(results)
        pending = list(needed)
        while pending:
            op = pending.pop()
            for source in (*(tensor.op for tensor in op.inputs), *op.control_inputs):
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

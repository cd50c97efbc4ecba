"""Where the gradient of a branch or a loop is built, and how it gets the forward values.

Each forward context has a mirror. A loop's is a second loop that runs as many times, backwards; the
values that it needs are pushed on stacks by the first, or computed again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfmini.autodiff.tape import Tape, saved_values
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
from tfmini_core.schema import Trait, find_schema

_RECOMPUTE_DEPTH = 12


class _Adjoint(NamedTuple):
    """The gradients of a saved value, on their way from the pop's loop to the push's."""

    saved: Tensor
    stack: Tensor
    push: Tensor
    sender: Tape


class Mirrors:
    """The contexts of one call of `tf.gradients`."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.home = current_context(graph)
        self.open = set(lineage(self.home))  # the call is inside these, so they need no mirror
        self._mirrors: dict[Context, Context] = {}
        self._tapes: dict[Loop | None, Tape] = {}
        self._adjoints: dict[Loop | None, list[_Adjoint]] = {}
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
        base = next((each for each in lineage(loop) if each in self.open), None)
        tape = self._tapes[loop] = Tape(loop, self._tapes.get(innermost_loop(loop.outer)), base)
        tape.backward.memory = self
        self._mirrors[loop] = tape.backward
        return tape

    def send_back(self, pop: Operation, gradient: Tensor) -> None:
        """The gradient of a pop is a push, on a stack that runs the other way."""
        saved, context = saved_values(self._graph)[pop], context_of(pop)
        sender = self._tapes[innermost_loop(context)]
        with inside(self._graph, self.home):
            stack = build_op("StackV2", -1, elem_type=gradient.dtype, name="b_acc")
        push = sender.in_order(self.of(context), [], "StackPushV2", stack, gradient)
        receiver = innermost_loop(context_of(saved.op))
        self._adjoints.setdefault(receiver, []).append(_Adjoint(saved, stack, push, sender))

    def sent_to(self, loop: Loop) -> Iterator[tuple[Tensor, Tensor]]:
        """Each value that `loop` saved for an earlier gradient, with its own gradient."""
        for saved, stack, push, sender in self._adjoints.pop(loop, ()):
            mirror, dtype = self.of(context_of(saved.op)), saved.dtype.base_dtype
            pop = self._tapes[loop].in_order(
                mirror, [sender.end], "StackPopV2", stack, elem_type=dtype
            )
            pop.static_shape = saved.static_shape
            saved_values(self._graph)[pop.op] = push.op.inputs[1]
            yield saved, pop

    def knows(self, context: Context) -> bool:
        return context in self._mirrors

    def recall(self, tensor: Tensor) -> Tensor:
        """What a mirror can use in place of `tensor`."""
        context = self._foreign_context(tensor)
        if context is None:
            return tensor
        op = tensor.op
        key = (op.type, op.inputs, tensor.value_index, tensor.dtype)
        # Many rules ask for the same shape.
        memo = key if Trait.SHAPE_ONLY in op.schema.traits else tensor
        if memo not in self._recalled:
            self._recalled[memo] = self._fetch(tensor, context)
        return self._recalled[memo]

    def forward_host(self, op_type: str, inputs: Sequence[Tensor]) -> Context | None:
        """A shape is taken in the forward pass, so that it is saved and the whole value is not."""
        if Trait.SHAPE_ONLY not in find_schema(op_type).traits:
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
        if tensor.dtype is dtypes.resource:  # no constant can stand in for it in the sibling
            return tensor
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

"""Where the gradient of a branch or a loop is built, and how it gets the forward values.

Each forward context has a backward one. For a loop that is a second loop, with as many iterations
in reverse order. It pops the forward values from stacks (see `tape`), or recomputes them.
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
    CondContext,
    Context,
    WhileContext,
    context_chain,
    context_of,
    current_context,
    innermost_loop,
    inside,
)
from tfmini_core import dtypes
from tfmini_core.schema import Trait, find_schema

_RECOMPUTE_DEPTH = 12


class _Adjoint(NamedTuple):
    """The stack that takes a saved value's gradients to the loop that saved it, at second order."""

    saved: Tensor
    stack: Tensor
    push: Tensor
    sender: Tape


class BackwardContexts:
    """The backward context of each forward one, for one call of `tf.gradients`."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.caller = current_context(graph)
        # `tf.gradients` was called inside these, so gradient ops go straight into them.
        self.enclosing = set(context_chain(self.caller))
        self._backward: dict[Context, Context] = {}
        self._tapes: dict[WhileContext | None, Tape] = {}
        self._adjoints: dict[WhileContext | None, list[_Adjoint]] = {}
        self._values: dict[object, Tensor] = {}

    def of(self, context: Context | None) -> Context | None:
        if context is None or context in self.enclosing:
            return self.caller
        if context not in self._backward:
            assert isinstance(context, CondContext)  # a loop's is made by `reverse`
            self._add_backward_branch(context)
        return self._backward[context]

    def reverse(self, loop: WhileContext) -> Tape:
        """Begins the backward loop. Call it in the backward context of whatever encloses `loop`."""
        base = next((each for each in context_chain(loop) if each in self.enclosing), None)
        tape = self._tapes[loop] = Tape(loop, self._tapes.get(innermost_loop(loop.outer)), base)
        tape.backward.forward_values = self
        self._backward[loop] = tape.backward
        return tape

    def push_adjoint(self, pop: Operation, gradient: Tensor) -> None:
        """The gradient of a pop is a push, on a stack that runs the other way."""
        saved, context = saved_values(self._graph)[pop], context_of(pop)
        sender = self._tapes[innermost_loop(context)]
        with inside(self._graph, self.caller):
            stack = build_op("StackV2", -1, elem_type=gradient.dtype, name="b_acc")
        push = sender.in_order(self.of(context), [], "StackPushV2", stack, gradient)
        receiver = innermost_loop(context_of(saved.op))
        self._adjoints.setdefault(receiver, []).append(_Adjoint(saved, stack, push, sender))

    def pop_adjoints(self, loop: WhileContext) -> Iterator[tuple[Tensor, Tensor]]:
        """Each value that `loop` saved for an earlier `tf.gradients`, paired with its gradient."""
        for saved, stack, push, sender in self._adjoints.pop(loop, ()):
            backward, dtype = self.of(context_of(saved.op)), saved.dtype.base_dtype
            pop = self._tapes[loop].in_order(
                backward, [sender.end], "StackPopV2", stack, elem_type=dtype
            )
            pop.static_shape = saved.static_shape
            saved_values(self._graph)[pop.op] = push.op.inputs[1]
            yield saved, pop

    def has_backward(self, context: Context) -> bool:
        return context in self._backward

    def forward_value(self, tensor: Tensor) -> Tensor:
        """The value that `tensor` had in the forward pass, in a form that backward ops can use."""
        context = self._forward_only_context(tensor)
        if context is None:
            return tensor
        op = tensor.op
        key = (op.type, op.inputs, tensor.value_index, tensor.dtype)
        # Many rules ask for the same shape.
        memo = key if Trait.SHAPE_ONLY in op.schema.traits else tensor
        if memo not in self._values:
            self._values[memo] = self._fetch(tensor, context)
        return self._values[memo]

    def forward_host(self, op_type: str, inputs: Sequence[Tensor]) -> Context | None:
        """Puts a shape op in the forward loop, which then saves the shape and not the tensor."""
        if Trait.SHAPE_ONLY not in find_schema(op_type).traits:
            return None
        contexts = {self._forward_only_context(tensor) for tensor in inputs}
        at_hand = all(each in self._values or self._is_invariant(each) for each in inputs)
        if at_hand or None in contexts:
            return None
        return max(contexts, key=lambda context: len(list(context_chain(context))))

    def _add_backward_branch(self, branch: CondContext) -> None:
        outer = self.of(branch.outer)
        if outer is branch.outer:  # the forward values are still there to be used
            backward = branch
        else:
            with inside(self._graph, outer):
                backward = CondContext.pair(self.forward_value(branch.predicate))[branch.side]
            backward.forward_values = backward.sibling.forward_values = self
        self._backward[branch], self._backward[branch.sibling] = backward, backward.sibling

    def _forward_only_context(self, tensor: Tensor) -> Context | None:
        """The context of `tensor`, if backward ops are in another and cannot read it directly."""
        context = context_of(tensor.op)
        is_readable = context is None or self._backward.get(context, context) is context
        return None if is_readable else context

    def _fetch(self, tensor: Tensor, context: Context) -> Tensor:
        if tensor in context.sources:
            return self.forward_value(context.sources[tensor])
        backward, op = self._backward[context], tensor.op
        if self._is_invariant(tensor):
            with inside(self._graph, backward):
                value = self._graph.create_op(op.type, op.inputs, op.attrs).outputs
            value[tensor.value_index].static_shape = tensor.static_shape
            return value[tensor.value_index]
        loop = innermost_loop(context)
        if loop is not None and loop in self._tapes:
            return self._tapes[loop].save(tensor, backward)
        assert isinstance(context, CondContext)
        if tensor.dtype is dtypes.resource:  # the other branch has no dummy handle to merge it with
            return tensor
        with inside(self._graph, context.sibling):
            unused = constant(np.empty(0, tensor.dtype.numpy), name="unused")
        with inside(self._graph, backward):
            copy = build_op("Identity", self.forward_value(context.join(tensor, unused)))
        copy.static_shape = tensor.static_shape
        return copy

    def _is_invariant(self, tensor: Tensor, depth: int = _RECOMPUTE_DEPTH) -> bool:
        """Whether it is the same in each iteration, and so can be computed again and not saved."""
        context, op = self._forward_only_context(tensor), tensor.op
        if context is None:
            return True
        if tensor in context.sources:
            source = context.sources[tensor]
            return isinstance(context, WhileContext) or self._is_invariant(source, depth)
        return (
            depth > 0
            and op.schema.pure
            and op.type not in ("Merge", "Switch", "Exit")
            and all(each is context.pivot.op for each in op.control_inputs)
            and all(self._is_invariant(each, depth // len(op.inputs) - 1) for each in op.inputs)
        )

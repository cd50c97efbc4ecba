"""The backward walk: from the last op to the first, each op's rule gives its inputs' gradients."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from tfmini.autodiff.arithmetic import Gradient, filled_like, is_differentiable, total
from tfmini.autodiff.control_flow import out_of_branch, through_loop
from tfmini.autodiff.custom import custom_rules
from tfmini.autodiff.mirrors import Mirrors
from tfmini.autodiff.tape import saved_values
from tfmini.framework.build import convert_to_tensor
from tfmini.framework.gradient_rules import RULES, GradientRule
from tfmini.framework.graph import Graph
from tfmini.framework.indexed_slices import IndexedSlices, convert_to_tensor_or_indexed_slices
from tfmini.framework.nest import as_list
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.basic import identity
from tfmini.ops.control_flow.contexts import (
    Branch,
    Context,
    Loop,
    context_of,
    innermost_loop,
    inside,
    lineage,
)
from tfmini.ops.dense.broadcasting import unbroadcast
from tfmini.ops.ordering import tuple as gated
from tfmini_core import shapes


@dataclass(frozen=True)
class Options:
    colocate: bool = False
    gate: bool = False
    pairwise: bool = False


def tensors_between(
    ys: Sequence[Tensor], xs: Sequence[Tensor], stops: set[Operation]
) -> set[Tensor]:
    """The tensors that depend on some x, and through which a gradient can flow from some y."""
    users: dict[Tensor, list[Operation]] = {y: [] for y in ys if is_differentiable(y)}
    opened: set[Operation] = set()
    pending = list(users)
    while pending:
        op = pending.pop().op
        rule = RULES.get(op.gradient_name)
        if op in opened or op in stops or (rule is not None and rule.function is None):
            continue
        opened.add(op)
        for source in filter(is_differentiable, _sources(op)):
            users.setdefault(source, []).append(op)
            pending.append(source)

    between = {x for x in xs if x in users}
    pending = list(between)
    while pending:
        for op in users[pending.pop()]:
            if op in opened:
                opened.remove(op)
                found = [each for each in op.outputs if each in users]
                between.update(found)
                pending += found
    return between


def _sources(op: Operation) -> Sequence[Tensor]:
    saved = saved_values(op.graph).get(op) if op.type == "StackPopV2" else None
    return op.inputs if saved is None else [saved]


class Backprop:
    """One call of `tf.gradients`."""

    def __init__(
        self,
        graph: Graph,
        ys: Sequence[Tensor],
        xs: Sequence[Tensor],
        stops: set[Operation],
        options: Options,
    ) -> None:
        self.mirrors = Mirrors(graph)
        self._options = options
        self._terms: dict[Tensor, list[Gradient]] = {}
        self._reversed: set[Loop] = set()
        for tensor in (*ys, *xs):
            if (context := context_of(tensor.op)) is not None:
                context.check_visible(tensor.op, self.mirrors.home)
        # Inside a loop's body, the gradient is that of one iteration.
        stops = stops | _merges(each for each in self.mirrors.open if isinstance(each, Loop))
        self.between = tensors_between(ys, xs, stops)
        found = {tensor.op for tensor in self.between}
        # A loop whose saved values matter has a gradient even if its results do not.
        self._savers = {
            loop.variables[0].exit.op
            for pop in found.intersection(saved_values(graph))
            for loop in lineage(context_of(saved_values(graph)[pop].op))
            if isinstance(loop, Loop) and loop not in self.mirrors.open
        }
        # An op is newer than its inputs, so it has all its contributions when its turn comes.
        ops = sorted((found - stops) | self._savers, key=lambda op: -op.serial)
        self._levels: dict[Loop | None, list[Operation]] = {}
        for op in ops:
            loop = innermost_loop(context_of(op))
            self._levels.setdefault(None if loop in self.mirrors.open else loop, []).append(op)

    def walk(self, loop: Loop | None = None) -> None:
        """Differentiates the ops of one loop's body, or those outside all loops."""
        frame = _merges([] if loop is None else [loop])
        for op in self._levels.get(loop, ()):
            matters = op not in frame and not self.between.isdisjoint(_sources(op))
            if op in self._savers or (matters and any(each in self._terms for each in op.outputs)):
                self._visit(op)

    def contribute(self, tensor: Tensor, gradient: Gradient | None) -> None:
        if gradient is not None and tensor in self.between:
            self._terms.setdefault(tensor, []).append(gradient)

    def gradient_of(self, tensor: Tensor) -> Gradient | None:
        """The sum of the contributions so far."""
        terms = self._terms.get(tensor)
        if terms is None:
            return None
        if len(terms) > 1:
            with self.beside(tensor.op):
                terms[:] = [total(terms, self._options.pairwise)]
        return terms[0]

    @contextmanager
    def beside(self, op: Operation) -> Iterator[None]:
        """Where the nodes of an op's gradient are built."""
        graph, mirror = op.graph, self.mirrors.of(context_of(op))
        with (
            nullcontext() if mirror is graph.scopes.control_context else inside(graph, mirror),
            graph.colocate_with(op) if self._options.colocate else nullcontext(),
        ):
            yield

    def _visit(self, op: Operation) -> None:
        context, source = context_of(op), op.inputs[0]
        left = context_of(source.op)
        if op.type == "Exit" and isinstance(left, Loop):
            if left not in self._reversed:  # at its last Exit, which is after all the others
                self._reversed.add(left)
                with self.beside(op):
                    through_loop(self, left)
        elif op in saved_values(op.graph):
            with self.beside(op):
                self.mirrors.send_back(op, convert_to_tensor(self.gradient_of(op.outputs[0])))
        elif op.type == "Merge" and isinstance(left, Branch) and left is not context:
            self._into_branches(op)
        elif context is not None and not context.sources.keys().isdisjoint(op.outputs):
            self._out_of(context, source)
        elif isinstance(context, Loop) and any(op is each.switch for each in context.variables):
            self.contribute(source, self.gradient_of(op.outputs[1]))
        else:
            self._differentiate(op)

    def _into_branches(self, merge: Operation) -> None:
        found = self.gradient_of(merge.outputs[0])
        for result in merge.inputs:
            if found is not None and result in self.between:
                with self.beside(result.op), merge.graph.name_scope(f"{merge.name}_grad"):
                    # A copy in the branch, which may know more of its shape than the other does.
                    self.contribute(result, _checked(identity(found), result, merge))

    def _out_of(self, context: Context, source: Tensor) -> None:
        """Passes on the gradient of a capture. A finished loop's is left to `through_loop`."""
        inner = context.captures[source]
        found = self.gradient_of(inner)
        if context in self.mirrors.open:
            self.contribute(source, found)
        elif found is not None and isinstance(mirror := self.mirrors.of(context), Branch):
            with self.beside(inner.op), inner.graph.name_scope(f"{inner.op.name}_grad"):
                self.contribute(source, out_of_branch(found, source, mirror))

    def _differentiate(self, op: Operation) -> None:
        rule = custom_rules(op.graph).get(op) or RULES.get(op.gradient_name)
        if rule is None:
            raise LookupError(
                f"No gradient defined for {op.to_node().label}; pass its result through "
                f"tf.stop_gradient, or register one with tf.RegisterGradient('{op.gradient_name}')"
            )
        incoming = [self.gradient_of(output) for output in op.outputs]
        with self.beside(op), op.graph.name_scope(f"{op.name}_grad"):
            results = self._apply(rule, op, incoming)
            if self._options.gate and sum(each is not None for each in results) > 1:
                with op.graph.device(None), op.graph.colocate_with(None, ignore_existing=True):
                    results = gated(results)
        for tensor, result in zip(op.inputs, results):
            self.contribute(tensor, result)

    def _apply(
        self, rule: GradientRule, op: Operation, incoming: list[Gradient | None]
    ) -> list[Gradient | None]:
        assert rule.function is not None
        for index, (output, gradient) in enumerate(zip(op.outputs, incoming)):
            if gradient is None and is_differentiable(output):
                # The side of a Switch that is not taken has no shape to ask for.
                like = op.inputs[0] if op.type in ("Switch", "RefSwitch") else output
                incoming[index] = filled_like(like, 0)
            elif isinstance(gradient, IndexedSlices) and not rule.takes_slices:
                incoming[index] = _checked(convert_to_tensor(gradient), output, op)
        returned = rule.function(op, *incoming)
        given = as_list(returned)
        if len(given) != len(op.inputs):
            raise ValueError(
                f"the gradient function of {op.to_node().label} gave {len(given)} results, "
                f"but must give one for each of the op's {len(op.inputs)} inputs"
            )
        results: list[Gradient | None] = []
        for tensor, result in zip(op.inputs, given):
            if result is None or tensor not in self.between:
                results.append(None)
                continue
            if rule.broadcasts:
                result = unbroadcast(convert_to_tensor(result), tensor, op.inputs)
            results.append(_checked(result, tensor, op))
        return results


def _merges(loops: Iterable[Loop]) -> set[Operation]:
    return {variable.merged.op for loop in loops for variable in loop.variables}


def _checked(result: Any, tensor: Tensor, op: Operation) -> Gradient:
    """`result` as the gradient of `tensor`, whose static shape it takes on."""
    gradient = convert_to_tensor_or_indexed_slices(result)
    shape = gradient.static_shape if isinstance(gradient, Tensor) else None
    same_dtype = gradient.dtype.base_dtype is tensor.dtype.base_dtype
    if not same_dtype or not shapes.compatible(shape, tensor.static_shape):
        raise ValueError(
            f"the gradient function of {op.to_node().label} gave {gradient!r} for {tensor!r}; "
            "a gradient must have the dtype and the shape of its input"
        )
    if isinstance(gradient, Tensor):
        gradient.static_shape = shapes.merge(shape, tensor.static_shape)
    return gradient

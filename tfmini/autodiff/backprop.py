"""The backward walk: from the last op to the first, each op's rule gives its inputs' gradients."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from tfmini.autodiff.arithmetic import Gradient, filled_like, is_differentiable, total, unbroadcast
from tfmini.framework.build import convert_to_tensor
from tfmini.framework.gradient_rules import RULES, GradientRule
from tfmini.framework.indexed_slices import IndexedSlices, convert_to_tensor_or_indexed_slices
from tfmini.framework.tensor import Operation, Tensor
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
    upstream = {y for y in ys if is_differentiable(y)}
    opened: set[Operation] = set()
    pending = list(upstream)
    while pending:
        op = pending.pop().op
        rule = RULES.get(op.gradient_name)
        if op in opened or op in stops or (rule is not None and rule.function is None):
            continue
        opened.add(op)
        found = [each for each in op.inputs if is_differentiable(each)]
        upstream.update(found)
        pending += found

    between = upstream.intersection(xs)
    pending = list(between)
    while pending:
        for op in pending.pop().consumers():
            if op in opened:
                opened.remove(op)
                found = [each for each in op.outputs if each in upstream]
                between.update(found)
                pending += found
    return between


class Backprop:
    """One call of `tf.gradients`."""

    def __init__(
        self, ys: Sequence[Tensor], xs: Sequence[Tensor], stops: set[Operation], options: Options
    ) -> None:
        self.between = tensors_between(ys, xs, stops)
        self._stops = stops
        self._options = options
        self._terms: dict[Tensor, list[Gradient]] = {}

    def run(self) -> None:
        # An op is newer than its inputs, so it has all its contributions when its turn comes.
        ops = {tensor.op for tensor in self.between} - self._stops
        self.walk(sorted(ops, key=lambda op: -op.serial))

    def walk(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if self.between.isdisjoint(op.inputs):
                continue
            if any(output in self._terms for output in op.outputs):
                self.differentiate(op)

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

    def beside(self, op: Operation) -> AbstractContextManager[None]:
        """Where the nodes of an op's gradient are built."""
        return op.graph.colocate_with(op) if self._options.colocate else nullcontext()

    def differentiate(self, op: Operation) -> None:
        rule = RULES.get(op.gradient_name)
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
                incoming[index] = filled_like(output, 0)
            elif isinstance(gradient, IndexedSlices) and not rule.takes_slices:
                incoming[index] = _checked(convert_to_tensor(gradient), output, op)
        returned = rule.function(op, *incoming)
        given = returned if isinstance(returned, list | tuple) else [returned]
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

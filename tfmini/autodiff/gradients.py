"""`tf.gradients`: its arguments are checked here, and `backprop` does the work."""

import enum
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tfmini.autodiff.aggregation import Gradient, filled_like, is_differentiable
from tfmini.autodiff.backprop import Backprop, GradientOptions
from tfmini.framework.build import build_op, convert_to_tensor, graph_of, is_tensor, op_scope
from tfmini.framework.gradient_rules import gradient_source
from tfmini.framework.indexed_slices import IndexedSlices
from tfmini.framework.nest import as_list
from tfmini.framework.tensor import Tensor
from tfmini.ops.basic import identity
from tfmini.ops.control_flow.functional import map_fn
from tfmini.ops.control_flow.imported import rebuild_contexts
from tfmini.ops.dense.broadcasting import shape_of

__all__ = ["AggregationMethod", "UnconnectedGradients", "gradients", "hessians"]


class AggregationMethod:
    """How contributions to one gradient are added: all at once, or each as soon as it is ready."""

    ADD_N = 0
    DEFAULT = ADD_N
    EXPERIMENTAL_TREE = 1
    EXPERIMENTAL_ACCUMULATE_N = 2


class UnconnectedGradients(enum.Enum):
    """What `tf.gradients` gives for an x that no y depends on."""

    NONE = "none"
    ZERO = "zero"


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str | None = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: int | None = None,
    stop_gradients: Any = None,
    unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
) -> list[Any]:
    """The derivative of the sum of `ys` for each of `xs`: a Tensor, an IndexedSlices or None.

    `grad_ys` weights the elements of each y. Tensors in `stop_gradients` count as constants.
    """
    ys, xs = as_list(ys), as_list(xs)
    weights = [None] * len(ys) if grad_ys is None else as_list(grad_ys)
    if len(weights) != len(ys):
        raise ValueError(f"grad_ys has {len(weights)} items, but ys has {len(ys)}")
    if aggregation_method not in (None, 0, 1, 2):
        raise ValueError(
            f"aggregation_method must be a tf.AggregationMethod, but is {aggregation_method!r}"
        )
    zero_fill = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    options = GradientOptions(
        colocate_gradients_with_ops, bool(gate_gradients), bool(aggregation_method)
    )
    graph = graph_of(ys + xs)
    with (
        graph.lock,
        op_scope(name, "gradients", ys + xs) as scope,
        _gradient_source_set(scope[:-1]),
    ):
        ys = [graph.adopt(convert_to_tensor(y, name="y")) for y in ys]
        xs = [graph.adopt(convert_to_tensor(x, name="x", as_ref=True)) for x in xs]
        stops = {each.op for each in as_list([] if stop_gradients is None else stop_gradients)}
        rebuild_contexts(graph, ys)
        backprop = Backprop(graph, ys, xs, stops, options)
        for index, (y, weight) in enumerate(zip(ys, weights)):
            if is_differentiable(y):
                with backprop.gradient_scope(y.op):
                    backprop.contribute(y, _seed(y, weight, f"grad_ys_{index}"))
        backprop.walk()
        found = [backprop.gradient_of(x) for x in xs]
        return [filled_like(x, 0) if g is None and zero_fill else g for x, g in zip(xs, found)]


def hessians(
    ys: Any,
    xs: Any,
    name: str | None = "hessians",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: int | None = None,
) -> list[Tensor]:
    """For each x, the second derivatives of the sum of `ys`, with the shape of x twice over."""
    derive = functools.partial(
        gradients,
        colocate_gradients_with_ops=colocate_gradients_with_ops,
        gate_gradients=gate_gradients,
        aggregation_method=aggregation_method,
        unconnected_gradients=UnconnectedGradients.ZERO,
    )

    def hessian(x: Any, first: Gradient) -> Tensor:
        flat = build_op("Reshape", convert_to_tensor(first), [-1])
        indices = build_op("Range", 0, build_op("Size", flat), 1)
        rows = map_fn(lambda i: convert_to_tensor(derive(flat[i], x)[0]), indices, flat.dtype)
        shape = shape_of(convert_to_tensor(x))
        return build_op("Reshape", rows, build_op("ConcatV2", [shape, shape], 0))

    ys, xs = as_list(ys), as_list(xs)
    with op_scope(name, "hessians", ys + xs):
        return [hessian(*pair) for pair in zip(xs, derive(ys, xs))]


@contextmanager
def _gradient_source_set(source: str) -> Iterator[None]:
    token = gradient_source.set(source)
    try:
        yield
    finally:
        gradient_source.reset(token)


def _seed(y: Tensor, weight: Any, name: str) -> Gradient:
    if weight is None:
        if y.dtype.is_complex:
            raise TypeError(f"'{y.name}' is complex, so its gradient needs a value in grad_ys")
        return filled_like(y, 1, name)
    if not is_tensor(weight):
        weight = convert_to_tensor(weight, preferred_dtype=y.dtype, name="grad_y")
    if weight.dtype.base_dtype is not y.dtype.base_dtype:
        raise TypeError(f"grad_ys must have the dtype of {y!r}, but holds {weight!r}")
    # A copy, because the walk refines a gradient's static shape and must not touch the caller's.
    seed: Tensor | IndexedSlices = identity(weight, name)
    return seed

"""Building blocks for the gradients of branches and loops, and the rules of their raw ops."""

import numpy as np

from tfmini.autodiff.aggregation import Gradient, filled_like
from tfmini.framework.build import build_op, build_operation, constant
from tfmini.framework.gradient_rules import gradient, no_gradient
from tfmini.framework.indexed_slices import IndexedSlices
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.control_flow.contexts import CondContext, WhileContext, inside
from tfmini.ops.control_flow.tensor_array import TensorArray
from tfmini.ops.dense.broadcasting import shape_of
from tfmini_core import shapes


def out_of_branch(found: Gradient, source: Tensor, branch: CondContext) -> Gradient:
    """The gradient of a captured tensor: `found` if the branch ran, and otherwise nothing."""
    with inside(branch.graph, branch.sibling):
        if isinstance(found, Tensor):
            return branch.join(found, filled_like(source, 0))
        empty = _no_slices(source, found)
    with inside(branch.graph, branch.outer):
        return IndexedSlices(
            branch.join(found.values, empty.values),
            branch.join(found.indices, empty.indices),
            shape_of(source),
        )


def _no_slices(source: Tensor, like: IndexedSlices) -> IndexedSlices:
    row = source.shape[1:].static
    if shapes.is_known(row):
        values = constant(np.empty((0, *row), source.dtype.numpy))
    else:
        shape = build_op("ConcatV2", [constant([0]), shape_of(source)[1:]], 0)
        values = build_op("Fill", shape, np.zeros((), source.dtype.numpy))
    return IndexedSlices(values, constant(np.empty(0, like.indices.dtype.numpy)))


def sum_over_iterations(loop: WhileContext, term: Tensor, source: Tensor) -> Tensor:
    """The sum of `term` over the iterations."""
    running = loop.enter(filled_like(source, 0, "b_acc"), source.static_shape)
    with inside(loop.graph, loop):
        loop.repeat(running, running.value + term)
    return loop.leave(running)


def collect_slices(loop: WhileContext, term: IndexedSlices, source: Tensor) -> list[TensorArray]:
    """The values and indices of all iterations, in TensorArrays: a running concat is quadratic."""
    empty = _no_slices(source, term)
    count = loop.enter(constant(1, name="b_count"), ())
    with inside(loop.graph, loop):
        loop.repeat(count, count.value + 1)
    return [
        _collect_rows(loop, count.value, empty.values, term.values),
        _collect_rows(loop, count.value, empty.indices, term.indices),
    ]


def _collect_rows(loop: WhileContext, place: Tensor, no_rows: Tensor, rows: Tensor) -> TensorArray:
    """Each iteration's `rows`, after `no_rows`, which gives a shape if the loop never runs."""
    shape = no_rows.shape.static
    parts = TensorArray(
        rows.dtype,
        size=0,
        dynamic_size=True,
        infer_shape=False,
        element_shape=shape and (None, *shape[1:]),
        name="b_acc",
    ).write(0, no_rows)
    flow = loop.enter(parts.flow, ())
    with inside(loop.graph, loop):
        loop.repeat(flow, parts.with_components([flow.value]).write(place, rows).flow)
    return parts.with_components([loop.leave(flow)])


# The rules below serve nodes that have no context, as in an imported graph.

no_gradient("LoopCond", "ControlTrigger", "StackV2", "StackPushV2", "StackCloseV2")


@gradient("RefIdentity", takes_slices=True)
def _ref_identity_grad(op: Operation, g: Gradient) -> Gradient:
    return g


@gradient("Merge")
def _merge_grad(op: Operation, g: Tensor, _: None) -> list[Tensor]:
    chosen = (build_op("Equal", op.outputs[1], index) for index in range(len(op.inputs)))
    return [build_operation("Switch", g, each).outputs[1] for each in chosen]


@gradient("Switch", "RefSwitch")
def _switch_grad(op: Operation, *sides: Tensor) -> tuple[Tensor, None]:
    guarded = [
        build_operation("Switch", g, op.inputs[1]).outputs[side] for side, g in enumerate(sides)
    ]
    return build_op("Merge", guarded), None


@gradient("Enter", "RefEnter", "Exit", "NextIteration", "StackPopV2")
def _frame_grad(op: Operation, g: Tensor) -> None:
    raise LookupError(
        f"{op.to_node().label} is in an imported loop that cannot be differentiated; "
        "build the loop with tf.while_loop, or add its gradient before exporting the graph"
    )

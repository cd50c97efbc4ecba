"""The gradients of branches and loops, which move between contexts as no ordinary rule does."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tfmini.autodiff.arithmetic import Gradient, filled_like
from tfmini.framework.build import build_op, build_operation, constant, convert_to_tensor
from tfmini.framework.gradient_rules import gradient, no_gradient
from tfmini.framework.indexed_slices import IndexedSlices
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.control_flow.contexts import Branch, Loop, innermost_loop, inside
from tfmini.ops.control_flow.tensor_array import TensorArray
from tfmini.ops.dense.broadcasting import shape_of
from tfmini_core import shapes

if TYPE_CHECKING:
    from tfmini.autodiff.backprop import Backprop


def out_of_branch(found: Gradient, source: Tensor, branch: Branch) -> Gradient:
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


def through_loop(backprop: Backprop, loop: Loop) -> None:
    """Gives the gradients of a loop's initial values and captures, from those of its results."""
    graph, mirrors = loop.graph, backprop.mirrors
    around = innermost_loop(loop.outer)
    if around is not innermost_loop(mirrors.home) and not (around and mirrors.knows(around)):
        raise ValueError(
            f"the loop '{loop.name}' runs once, so its gradient cannot be taken in each iteration "
            "of another loop; call tf.gradients outside, or build this loop inside the other"
        )
    variables = [each for each in loop.variables if each.merged in backprop.between]
    captures = [pair for pair in loop.captures.items() if pair[1] in backprop.between]
    seeds = [backprop.gradient_of(variable.exit) for variable in variables]
    tape = mirrors.reverse(loop)
    backward = tape.backward
    carried = []
    for variable, seed in zip(variables, seeds):
        # ZerosLike waits for the forward result, as a TensorArray's gradient must.
        start = build_op("ZerosLike", variable.exit) if seed is None else convert_to_tensor(seed)
        carried.append(backward.enter(start, variable.merged.static_shape))
        backprop.contribute(variable.next.op.inputs[0], carried[-1].value)
    for saved, adjoint in mirrors.sent_to(loop):
        backprop.contribute(saved, adjoint)
    backprop.walk(loop)

    for variable, reverse in zip(variables, carried):
        found = backprop.gradient_of(variable.merged)
        with inside(graph, backward):
            result = filled_like(variable.merged, 0) if found is None else found
            backward.repeat(reverse, convert_to_tensor(result))
        backprop.contribute(variable.enter.op.inputs[0], backward.leave(reverse))
    sparse = {}
    for source, inner in captures:
        term = backprop.gradient_of(inner)
        if isinstance(term, IndexedSlices):
            sparse[source] = _collected_slices(backward, term, source)
        elif term is not None:
            backprop.contribute(source, _summed(backward, term, source))
    tape.close()
    # Only now: a gradient of this loop begins at its last Exit, so all that reads one is newer.
    for source, (values, indices) in sparse.items():
        slices = IndexedSlices(values.concat(), indices.concat(), shape_of(source))
        backprop.contribute(source, slices)


def _summed(loop: Loop, term: Tensor, source: Tensor) -> Tensor:
    """The sum of `term` over the iterations."""
    running = loop.enter(filled_like(source, 0, "b_acc"), source.static_shape)
    with inside(loop.graph, loop):
        loop.repeat(running, running.value + term)
    return loop.leave(running)


def _collected_slices(loop: Loop, term: IndexedSlices, source: Tensor) -> list[TensorArray]:
    """Each iteration's values and indices. Joining them as they came would take quadratic time."""
    empty = _no_slices(source, term)
    count = loop.enter(constant(1, name="b_count"), ())
    with inside(loop.graph, loop):
        loop.repeat(count, count.value + 1)
    return [
        _collected(loop, count.value, empty.values, term.values),
        _collected(loop, count.value, empty.indices, term.indices),
    ]


def _collected(loop: Loop, place: Tensor, no_rows: Tensor, rows: Tensor) -> TensorArray:
    """`no_rows` comes first, to give the shape should the loop never run."""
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

"""`while_loop`: nests of values, their shape invariants, and a limit on the iterations."""

from collections.abc import Callable, Mapping
from typing import Any

from tfmini.framework import nest
from tfmini.framework.build import TensorLike, constant, convert_to_tensor, graph_of, op_scope
from tfmini.framework.composite import Composite
from tfmini.framework.indexed_slices import IndexedSlices
from tfmini.framework.tensor import Operation, Tensor
from tfmini.framework.tensor_shape import TensorShape
from tfmini.ops.control_flow.contexts import LoopVariable, WhileContext, inside
from tfmini_core import shapes
from tfmini_core.shapes import Shape

__all__ = ["while_loop"]


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: TensorLike | None = None,
    return_same_structure: bool = False,
) -> Any:
    """Replaces `loop_vars` with `body(*loop_vars)` for as long as `cond(*loop_vars)` is true.

    A variable keeps its static shape unless `shape_invariants` gives a looser one. A single
    variable is returned bare, unless `return_same_structure`.
    """
    _check_arguments(cond, body, loop_vars, parallel_iterations)
    leaves = nest.flatten(loop_vars, expand_composites=True)
    graph = graph_of(leaves)
    with graph.lock, op_scope(name, "while", leaves):
        initial = nest.map_structure(convert_to_tensor, loop_vars, expand_composites=True)
        tensors = nest.flatten(initial, expand_composites=True)
        invariants = _invariants(initial, shape_invariants)
        loop = WhileContext(graph, parallel_iterations)
        limit = None if maximum_iterations is None else _limit(maximum_iterations)
        counters = [] if limit is None else [_enter_counter(loop, limit)]
        variables = [loop.enter(*pair) for pair in zip(tensors, invariants, strict=True)]

        def packed(values: list[Tensor]) -> Any:
            return nest.pack_sequence_as(initial, values, expand_composites=True)

        with inside(graph, loop):
            condition = convert_to_tensor(cond(*packed([each.merged for each in variables])))
            for counter in counters:
                condition = (counter.merged < limit) & condition
            loop.start(condition)
            results = _results(body(*packed([each.value for each in variables])), initial)
            for counter in counters:
                loop.repeat(counter, counter.value + 1)
            for variable, result in zip(variables, results):
                loop.repeat(variable, _next_value(variable, result))
        exits = [loop.leave(variable) for variable in (*counters, *variables)][len(counters) :]
        if not back_prop:
            for tensor in exits:
                tensor.op.gradient_name = "StopGradient"
    is_bare = len(initial) == 1 and (len(exits) == 1 or limit is not None)
    return packed(exits)[0] if is_bare and not return_same_structure else packed(exits)


def _check_arguments(cond: Any, body: Any, loop_vars: Any, parallel_iterations: int) -> None:
    for name, function in (("cond", cond), ("body", body)):
        if not callable(function):
            raise TypeError(f"{name} must be a function of the loop variables, but is {function!r}")
    if not isinstance(loop_vars, list | tuple):
        raise TypeError(f"loop_vars must be a list or a tuple, but is {loop_vars!r}")
    if not nest.flatten(loop_vars):
        raise ValueError("loop_vars is empty, but a loop needs at least one variable")
    if parallel_iterations < 1:
        raise TypeError(f"parallel_iterations must be positive, but is {parallel_iterations}")


def _limit(maximum_iterations: TensorLike) -> Tensor:
    limit = convert_to_tensor(maximum_iterations, name="maximum_iterations")
    shapes.with_rank(limit.static_shape, 0, "the shape of maximum_iterations")
    return limit


def _enter_counter(loop: WhileContext, limit: Tensor) -> LoopVariable:
    return loop.enter(constant(0, limit.dtype, name="iteration_counter"), ())


def _invariants(value: Any, given: Any) -> list[Shape]:
    """One shape for each tensor in `value`."""
    if isinstance(value, Composite):
        return _composite_invariants(value, given)
    if isinstance(value, Tensor):
        invariant = value.static_shape if given is None else TensorShape(given).static
        if not _is_within(value.static_shape, invariant):
            raise ValueError(
                f"'{value.name}' enters the loop with shape {value.shape}, which its shape "
                f"invariant {TensorShape(invariant)} does not allow"
            )
        return [invariant]
    keys = sorted(value) if isinstance(value, Mapping) else range(len(value))
    if given is not None and (not nest.is_nested(given) or len(given) != len(value)):
        raise ValueError(f"shape_invariants has {given!r} where loop_vars has {value!r}")
    parts = (_invariants(value[key], None if given is None else given[key]) for key in keys)
    return [shape for part in parts for shape in part]


def _composite_invariants(value: Composite, given: Any) -> list[Shape]:
    """A sparse value may gain and lose entries; a TensorArray's flow stays a scalar."""
    dense_shape = getattr(value, "dense_shape", None)
    invariants: list[Shape] = []
    for tensor in value.components():
        shape = tensor.static_shape
        if given is not None and isinstance(value, IndexedSlices) and tensor is value.values:
            invariants += _invariants(tensor, given)
        else:
            invariants.append((None, *shape[1:]) if shape and tensor is not dense_shape else shape)
    return invariants


def _is_within(shape: Shape, invariant: Shape) -> bool:
    return shapes.relax(shape, invariant) == invariant


def _results(returned: Any, initial: Any) -> list[Any]:
    """The body's results, flat. A body of one variable may return it bare."""
    if not isinstance(returned, list | tuple) or (len(initial) == 1 and len(returned) != 1):
        returned = [returned]
    try:
        nest.assert_same_structure(initial, returned, check_types=False, expand_composites=True)
    except ValueError as error:
        raise ValueError(f"the body must return the structure of loop_vars, but {error}") from None
    return nest.flatten(returned, expand_composites=True)


def _next_value(variable: LoopVariable, result: Any) -> Tensor:
    merged, name = variable.merged, variable.enter.op.inputs[0].name
    if isinstance(result, Operation):
        raise TypeError(
            f"the body returned the op '{result.name}' for the loop variable '{name}'; return a "
            "tensor that is built under tf.control_dependencies of it"
        )
    tensor = convert_to_tensor(result, preferred_dtype=merged.dtype)
    if tensor.dtype.base_dtype is not merged.dtype:
        raise TypeError(
            f"'{name}' enters the loop as {merged.dtype.name}, but is {tensor.dtype.name} after "
            "one iteration; convert it with tf.cast"
        )
    if not _is_within(tensor.static_shape, merged.static_shape):
        raise ValueError(
            f"'{name}' enters the loop with shape {merged.shape}, but has shape {tensor.shape} "
            "after one iteration; loosen it with shape_invariants, or call set_shape in the body"
        )
    return tensor

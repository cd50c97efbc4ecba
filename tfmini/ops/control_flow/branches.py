"""`cond`, and the many-way choices that are made of it."""

import functools
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from tfmini.framework import nest
from tfmini.framework.build import TensorLike, build_op, convert_to_tensor, op_scope
from tfmini.framework.composite import Composite
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.basic import group, identity
from tfmini.ops.control_flow.contexts import CondContext, inside
from tfmini.ops.debugging.checks import Assert
from tfmini_core import dtypes

__all__ = ["case", "cond", "switch_case"]

BranchFn: TypeAlias = Callable[[], Any]


def cond(
    pred: TensorLike,
    true_fn: BranchFn | None = None,
    false_fn: BranchFn | None = None,
    strict: bool = False,
    name: str | None = None,
    fn1: BranchFn | None = None,
    fn2: BranchFn | None = None,
) -> Any:
    """What `true_fn` builds if `pred` is true, and otherwise what `false_fn` builds.

    Only the chosen branch runs, but ops made outside both run either way. Unless `strict`, a list
    of one result is given as that result.
    """
    true_fn, false_fn = _function("true_fn", true_fn, fn1), _function("false_fn", false_fn, fn2)
    if isinstance(pred, bool):
        raise TypeError("pred must be a tensor; branch on a Python bool with `if`")
    with op_scope(name, "cond", [pred]):
        false, true = CondContext.pair(convert_to_tensor(pred, name="pred"))
        if_true = _build(true, true_fn, "true_fn", strict)
        if_false = _build(false, false_fn, "false_fn", strict)
        try:
            nest.assert_same_structure(if_true, if_false, strict, expand_composites=True)
        except (TypeError, ValueError) as error:
            message = f"true_fn and false_fn must return the same structure, but {error}"
            raise type(error)(message) from None
        join = functools.partial(_join, true)
        return nest.map_structure(
            join, if_true, if_false, check_types=False, expand_composites=True
        )


def _function(name: str, given: BranchFn | None, old_spelling: BranchFn | None = None) -> BranchFn:
    if given is not None and old_spelling is not None:
        raise TypeError(f"{name} was given twice, once under its old name")
    function = old_spelling if given is None else given
    if not callable(function):
        raise TypeError(
            f"{name} must be a function, but is {function!r}; write `lambda: ...` so that its ops "
            "are built inside the branch"
        )
    return function


def _build(branch: CondContext, function: BranchFn, name: str, strict: bool) -> Any:
    def as_value(result: Any) -> Any:
        if result is None or isinstance(result, Composite):
            return result
        if isinstance(result, Operation):
            with inside(branch.graph, branch, after=[result]):
                return build_op("Identity", branch.pivot, name="control_dependency")
        return convert_to_tensor(result)

    with inside(branch.graph, branch):
        results = function()
        if results is None:
            raise ValueError(f"{name} must return a value or an op, such as tf.no_op()")
        if not strict and type(results) in (list, tuple) and len(results) == 1:
            results = results[0]
        return nest.map_structure(as_value, results)


def _join(true: CondContext, if_true: Tensor | None, if_false: Tensor | None) -> Tensor | None:
    if if_true is None and if_false is None:
        return None
    if if_true is None or if_false is None or if_true.dtype.base_dtype != if_false.dtype.base_dtype:
        raise ValueError(
            f"true_fn and false_fn must return the same dtypes, but gave {if_true!r} and "
            f"{if_false!r}; convert one with tf.cast"
        )
    for branch, result in ((true, if_true), (true.sibling, if_false)):
        if result.op.control_context is not None:
            result.op.control_context.check_visible(result.op, branch)
    return true.join(if_true, if_false)


def case(
    pred_fn_pairs: Any,
    default: BranchFn | None = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str | None = "case",
) -> Any:
    """What the function of the first true predicate builds, or else `default`.

    It is an error if none is true and there is no default, or if several are and `exclusive`.
    """
    pairs = _pairs(pred_fn_pairs)
    with op_scope(name, "case", [predicate for predicate, _ in pairs]):
        predicates = [convert_to_tensor(predicate) for predicate, _ in pairs]
        functions = [_function("each branch", function) for _, function in pairs]
        graph = predicates[0].graph
        checks = [_at_most_one(predicates)] if exclusive else []
        if default is None:
            default = functools.partial(_if_true, predicates.pop(), functions.pop())
        choice = _function("default", default)
        for predicate, function in zip(predicates[::-1], functions[::-1]):
            choice = functools.partial(cond, predicate, function, choice, strict)
        with graph.control_dependencies(checks):
            return choice()


def _pairs(given: Any) -> list[tuple[Any, Any]]:
    if isinstance(given, OrderedDict):
        given = list(given.items())
    elif isinstance(given, Mapping):
        given = sorted(given.items(), key=lambda pair: pair[0].name)  # TensorFlow's order
    if not isinstance(given, list | tuple) or any(
        not isinstance(pair, list | tuple) or len(pair) != 2 for pair in given
    ):
        raise TypeError(f"pred_fn_pairs must hold (predicate, function) pairs, but is {given!r}")
    if not given:
        raise ValueError("pred_fn_pairs is empty; give at least one (predicate, function) pair")
    return list(given)


def _at_most_one(predicates: list[Tensor]) -> Operation:
    packed = build_op("Pack", predicates)
    count = build_op("Sum", build_op("Cast", packed, DstT=dtypes.int32), 0)
    message = "tf.case is exclusive, but more than one of its predicates is true:"
    return Assert(count <= 1, [message, packed], summarize=len(predicates))


def _if_true(predicate: Tensor, function: BranchFn) -> Any:
    check = Assert(predicate, ["tf.case has no default, and none of its predicates is true"])
    with predicate.graph.control_dependencies([check]):
        # A result that was built outside has not waited for the check, but its copy does.
        return nest.map_structure(_copy, function(), expand_composites=True)


def _copy(result: Any) -> Any:
    if result is None:
        return None
    return group(result) if isinstance(result, Operation) else identity(result)


def switch_case(
    branch_index: Tensor,
    branch_fns: Any,
    default: BranchFn | None = None,
    name: str | None = "switch_case",
) -> Any:
    """What the function with this number builds; out of range, `default` or else the last one."""
    if not isinstance(branch_index, Tensor) or not branch_index.dtype.is_integer:
        raise TypeError(f"branch_index must be an integer tensor, but is {branch_index!r}")
    functions = _numbered(branch_fns)
    if default is not None:
        functions.append(_function("default", default))

    def choose(index: Tensor, low: int, high: int) -> Any:  # halving keeps the nesting shallow
        if high - low == 1:
            return functions[low]()
        middle = (low + high) // 2
        below = functools.partial(choose, index, low, middle)
        return cond(index < middle, below, functools.partial(choose, index, middle, high), True)

    with op_scope(name, "switch_case", [branch_index]):
        index = build_op("Select", branch_index < 0, len(functions), branch_index)
        return choose(index, 0, len(functions))


def _numbered(given: Any) -> list[BranchFn]:
    items: Sequence[Any] = list(given.items() if isinstance(given, Mapping) else given)
    pairs = list(enumerate(items)) if all(map(callable, items)) else items
    numbers = sorted(number for number, _ in pairs)
    if not numbers or numbers != list(range(len(numbers))):
        raise ValueError(f"branch_fns must be numbered 0, 1, 2 and so on, but has {numbers}")
    by_number = dict(pairs)
    return [_function(f"branch {number}", by_number[number]) for number in numbers]

"""Loops over the first axis of tensors: `map_fn`, `scan` and the folds."""

from collections.abc import Callable
from typing import Any

from tfmini.framework import nest
from tfmini.framework.build import convert_to_tensor, op_scope
from tfmini.framework.tensor import Tensor
from tfmini.ops.control_flow.loops import while_loop
from tfmini.ops.control_flow.tensor_array import TensorArray, leading_size
from tfmini_core import shapes

__all__ = ["foldl", "foldr", "map_fn", "scan"]


class _Rows:
    """A nest of tensors with the same first dimension, to be read one row at a time."""

    def __init__(self, function: Any, elems: Any) -> None:
        if not callable(function):
            raise TypeError(f"fn must be a function, but is {function!r}")
        self._structure = elems
        self.tensors = [convert_to_tensor(each, name="elem") for each in nest.flatten(elems)]
        if not self.tensors:
            raise ValueError("elems is empty, but must hold at least one tensor")
        sizes = [leading_size(tensor) for tensor in self.tensors]
        known: int | None = None
        for size in sizes:
            if isinstance(size, int):
                known = shapes.merge_dim(known, size, "the first dimensions of elems")
        self.count = sizes[0] if known is None else known
        self._arrays = [TensorArray(t.dtype, self.count).unstack(t) for t in self.tensors]

    def __getitem__(self, index: int | Tensor) -> Any:
        return nest.pack_sequence_as(self._structure, [each.read(index) for each in self._arrays])


def _written(arrays: list[TensorArray], index: int | Tensor, values: Any) -> list[TensorArray]:
    return [array.write(index, value) for array, value in zip(arrays, nest.flatten(values))]


def _check_structure(expected: Any, returned: Any, what: str) -> None:
    try:
        nest.assert_same_structure(expected, returned, check_types=False)
    except ValueError as error:
        raise ValueError(f"fn must return the structure of {what}, but {error}") from None


def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
) -> Any:
    """`fn` of each row of `elems`, stacked. Give `dtype` if the result is not like a row."""
    signature = dtype if fn_output_signature is None else fn_output_signature
    with op_scope(name, "map", nest.flatten(elems)):
        rows = _Rows(fn, elems)
        if signature is None:
            signature = nest.pack_sequence_as(elems, [tensor.dtype for tensor in rows.tensors])
        kinds = nest.flatten(signature)
        arrays = [TensorArray(kind, rows.count, infer_shape=infer_shape) for kind in kinds]

        def step(index: Tensor, arrays: list[TensorArray]) -> Any:
            result = fn(rows[index])
            _check_structure(signature, result, "dtype, or of elems if there is no dtype")
            return index + 1, _written(arrays, index, result)

        _, arrays = while_loop(
            lambda index, _: index < rows.count,
            step,
            (0, arrays),
            parallel_iterations=10 if parallel_iterations is None else parallel_iterations,
            back_prop=back_prop,
        )
        return nest.pack_sequence_as(signature, [array.stack() for array in arrays])


def _accumulate(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any,
    *,
    reverse: bool,
    keep_all: bool,
    infer_shape: bool = True,
    **loop_options: Any,
) -> Any:
    """The last value of the accumulator, or with `keep_all` its value after each row."""
    rows = _Rows(fn, elems)

    def place(done: int | Tensor) -> int | Tensor:
        return last - done if reverse else done

    last = rows.count - 1
    seeded = initializer is not None
    first = nest.map_structure(convert_to_tensor, initializer) if seeded else rows[place(0)]
    kept = nest.flatten(first) if keep_all else []
    arrays = [TensorArray(each.dtype, rows.count, infer_shape=infer_shape) for each in kept]
    if not seeded:
        arrays = _written(arrays, place(0), first)

    def step(done: Tensor, accumulator: Any, arrays: list[TensorArray]) -> Any:
        index = place(done)
        result = fn(accumulator, rows[index])
        _check_structure(first, result, "initializer, or of elems if there is no initializer")
        return done + 1, result, _written(arrays, index, result)

    start = (0 if seeded else 1, first, arrays)
    _, final, arrays = while_loop(lambda done, *_: done < rows.count, step, start, **loop_options)
    return nest.pack_sequence_as(first, [array.stack() for array in arrays]) if keep_all else final


def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Each value of `a = fn(a, row)`, stacked. `a` starts as `initializer` or the first row."""
    with op_scope(name, "scan", nest.flatten(elems)):
        return _accumulate(
            fn,
            elems,
            initializer,
            reverse=reverse,
            keep_all=True,
            infer_shape=infer_shape,
            parallel_iterations=parallel_iterations,
            back_prop=back_prop,
        )


def _fold(default_name: str, reverse: bool) -> Callable[..., Any]:
    def fold(
        fn: Callable[[Any, Any], Any],
        elems: Any,
        initializer: Any = None,
        parallel_iterations: int = 10,
        back_prop: bool = True,
        swap_memory: bool = False,
        name: str | None = None,
    ) -> Any:
        with op_scope(name, default_name, nest.flatten(elems)):
            return _accumulate(
                fn,
                elems,
                initializer,
                reverse=reverse,
                keep_all=False,
                parallel_iterations=parallel_iterations,
                back_prop=back_prop,
            )

    end = "last" if reverse else "first"
    fold.__name__ = fold.__qualname__ = default_name
    fold.__doc__ = f"The final value of `a = fn(a, row)`, taking the rows from the {end} one."
    return fold


foldl = _fold("foldl", reverse=False)
foldr = _fold("foldr", reverse=True)

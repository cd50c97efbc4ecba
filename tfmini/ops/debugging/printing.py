"""Printing from inside a step, in the process of the task that runs the op."""

import sys
from collections.abc import Sequence
from typing import Any

from tfmini.framework import nest
from tfmini.framework.build import TensorLike, build_op, build_operation, is_tensor, op_scope
from tfmini.framework.composite import Composite
from tfmini.framework.gradient_rules import gradient, no_gradient
from tfmini.framework.tensor import Operation, Tensor

__all__ = ["Print", "print"]

no_gradient("PrintV2", "StringFormat")


def Print(
    input_: TensorLike,
    data: Sequence[TensorLike],
    message: str | None = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`input_`, but computing it prints `message` and `data` to standard error."""
    return build_op(
        "Print", input_, data, message=message, first_n=first_n, summarize=summarize, name=name
    )


@gradient("Print", takes_slices=True)
def _print_grad(op: Operation, g: Tensor) -> list[Tensor | None]:
    return [g, *[None] * (len(op.inputs) - 1)]


class _TensorMark:
    """Marks a tensor's place in the text of a nest."""

    text = "<\N{OBJECT REPLACEMENT CHARACTER}>"

    def __repr__(self) -> str:
        return self.text


def print(
    *inputs: Any,
    output_stream: Any = None,
    summarize: int = 3,
    sep: str = " ",
    end: str = "\n",
    name: str | None = None,
) -> Operation:
    """An op that prints tensors, nests of them and Python values.

    `output_stream` is sys.stderr (the default), sys.stdout or "file://PATH". Each axis shows its
    first and last `summarize` elements, or all of them if that is -1.
    """
    tensors: list[Any] = []

    def mark(leaf: Any) -> Any:
        if isinstance(leaf, Composite):
            return {type(leaf).__name__: [mark(each) for each in leaf.components()]}
        if not is_tensor(leaf):
            return leaf
        tensors.append(leaf)
        return _TensorMark()

    template = sep.join(str(nest.map_structure(mark, each)) for each in inputs)
    with op_scope(name, "PrintV2", tensors) as scope:
        text = build_op(
            "StringFormat",
            tensors,
            template=template,
            placeholder=_TensorMark.text,
            summarize=summarize,
        )
        stream = _stream_name(output_stream)
        return build_operation("PrintV2", text, output_stream=stream, end=end, name=scope)


def _stream_name(stream: Any) -> str:
    if stream is None or stream in (sys.stderr, sys.__stderr__):
        return "stderr"
    if stream in (sys.stdout, sys.__stdout__):
        return "stdout"
    if isinstance(stream, str) and stream.startswith("file://"):
        return stream
    raise ValueError(
        f"output_stream must be sys.stdout, sys.stderr or 'file://PATH', but is {stream!r}"
    )

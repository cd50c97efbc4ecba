"""Einstein summation over one or two tensors, and the reading of its equations."""

import re

from tfmini_core import shapes
from tfmini_core.dtypes import NUMBERS
from tfmini_core.schema import ShapeContext, define
from tfmini_core.shapes import Dim, Shape

ELLIPSIS = "..."
_TERM = re.compile(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*")


def labels_of(term: str) -> str:
    return term.replace(ELLIPSIS, "")


def axis_labels(term: str, rank: int) -> list[str]:
    """One for each axis. Those of the ellipsis are numbered from its end, as they broadcast."""
    before, _, after = term.partition(ELLIPSIS)
    return [*before, *map(str, range(rank - len(labels_of(term)), 0, -1)), *after]


def parse_equation(equation: str, count: int) -> tuple[list[str], str]:
    """The term of each input and of the output, which without `->` has the labels used once."""
    left, arrow, output = "".join(equation.split()).partition("->")
    terms = left.split(",")
    used = "".join(map(labels_of, terms))
    if not arrow:
        once = sorted(label for label in used if used.count(label) == 1)
        output = (ELLIPSIS if ELLIPSIS in left else "") + "".join(once)
    if not all(map(_TERM.fullmatch, [*terms, output])):
        raise ValueError(f"cannot read the equation {equation!r}; write one like 'ij,jk->ik'")
    if len(terms) != count:
        raise ValueError(f"the equation {equation!r} has {len(terms)} inputs, but got {count}")
    if not set(labels_of(output)) <= set(used):
        raise ValueError(f"the output of {equation!r} has a label that no input has")
    return terms, output


def _einsum(c: ShapeContext) -> Shape:
    terms, output = parse_equation(c.attrs["equation"], len(c.inputs))
    sizes: dict[str, Dim] = {}
    batch: Shape = ()
    for term, shape in zip(terms, c.inputs):
        before, dots, after = term.partition(ELLIPSIS)
        check = shapes.with_rank_at_least if dots else shapes.with_rank
        dims = check(shape, len(before + after), f"the shape of the input '{term}'")
        if dims is None:
            batch = None
            continue
        end = len(dims) - len(after)
        batch = shapes.broadcast(batch, dims[len(before) : end])
        for label, size in zip(before + after, dims[: len(before)] + dims[end:]):
            sizes[label] = shapes.merge_dim(sizes.get(label), size, f"the sizes of '{label}'")
    before, dots, after = output.partition(ELLIPSIS)
    if batch and not dots:
        raise ValueError(f"the output '{output}' needs a '...' for the batch {shapes.show(batch)}")
    head, tail = (tuple(map(sizes.get, labels)) for labels in (before, after))
    return shapes.concatenate(head, batch if dots else (), tail)


define("Einsum", "inputs: N*T -> output: T", _einsum, {"equation": str, "T": NUMBERS})
